"""A scan with its labels."""

from dataclasses import dataclass

from spinemark.core.labels import Labels
from spinemark.core.scan import Modality, Scan
from spinemark.errors import LabelError
from spinemark.reading import read_scan
from spinemark.reading.labels import read_labels
from spinemark.reading.manifest import Entry
from spinemark.reading.masks import read_mask


@dataclass(frozen=True, eq=False)
class Case:
    """A scan and its reference labels, read from a manifest row or simulated from another case."""

    name: str
    patient: str
    scan: Scan
    labels: Labels
    entry: Entry | None = None
    """The manifest row that it was read from, which names its masks."""


def load_case(entry: Entry) -> Case:
    """Read a manifest row's scan and labels. For MR, a mask also gives each vertebral body its box.

    Raises:
        ScanError: The scan cannot be read.
        LabelError: The labels are missing or invalid, or all lie outside the scan.
    """
    label_path = entry.labels or entry.mask
    if label_path is None:
        raise LabelError(f"The case {entry.case} has no labels.")
    scan = read_scan(entry.image, modality=entry.modality, series=entry.series)
    labels = read_labels(label_path, scan.source.grid, entry.scheme)
    if labels.vertebrae and not scan.grid.contains(labels.centers_lps).any():
        raise LabelError(
            f"Every vertebra in {label_path} lies outside the scan {entry.image}. "
            "Check that they belong together, and that points are LPS millimetres."
        )
    if entry.mask and scan.modality is Modality.MR:
        from spinemark.cases.boxes import with_boxes

        labels = with_boxes(labels, read_mask(entry.mask, entry.scheme, default="verse"))
    return Case(entry.case, entry.patient, scan, labels, entry)
