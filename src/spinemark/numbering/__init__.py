"""Naming vertebrae by counting along the spine. It knows anatomy, and nothing of images."""

from spinemark.numbering.resolving import resolve

__all__ = ["resolve"]
