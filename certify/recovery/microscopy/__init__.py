"""The steps of `localize`: camera, background, detection, fitting and the choice of emitters."""
