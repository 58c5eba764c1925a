"""Portal images: the model of head and panel, registration, the fit of every leaf, and calibration."""
