"""Synthetic scans for the demo and the tests. They show no accuracy: fit no shipped model to them."""

from spinemark.cases.phantom.scans import ct_phantom, mr_phantom

__all__ = ["ct_phantom", "mr_phantom"]
