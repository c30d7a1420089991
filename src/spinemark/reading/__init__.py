"""Reading scans, labels and manifests."""

from spinemark.reading.names import stem_of
from spinemark.reading.scans import read_scan

__all__ = ["read_scan", "stem_of"]
