"""The MR paper: HOG detectors and a chain up from the sacrum (Lootus et al., 2013)."""
