"""Boyer, de Castro and Salmon's talk on CBLasso: one module a part."""

SOURCE = 'Boyer, de Castro and Salmon, "Spike deconvolution with unknown noise level"'
