"""Naming vertebrae by counting along the spine. It knows anatomy, and nothing of images."""

from spinemark.numbering.calibration import Calibration
from spinemark.numbering.corrections import accept, adopt, anchor, renumber, shift
from spinemark.numbering.naming import describe

__all__ = ["Calibration", "accept", "adopt", "anchor", "describe", "renumber", "shift"]
