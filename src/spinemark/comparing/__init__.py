"""Comparing two scans of one patient, vertebra by vertebra. `docs/compare.md` gives the method."""
