"""Many checks or recoveries at once."""
