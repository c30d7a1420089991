"""From a manifest to a model file: fit, calibrate, write the card."""
