"""Labelled scans: loading them, making harder ones from them, and a synthetic phantom."""

from spinemark.cases.case import Case, load_case

__all__ = ["Case", "load_case"]
