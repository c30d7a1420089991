"""What an update may need to read: the scan, and another tool's labels. Each is read at most once."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.auditing.labelling import LabelFile, read_label_file
from spinemark.auditing.mixed_labels import find_mixed_labels
from spinemark.core.scan import Scan
from spinemark.core.spine import Spine
from spinemark.errors import SpinemarkError
from spinemark.pipeline.models import ModelSet
from spinemark.reading.own_scan import read_own_scan
from spinemark.storage.result_files import ResultFiles
from spinemark.writing.options import OutputOptions


@dataclass
class Sources:
    """What the caller of an update has at hand. The rest is looked for when it is needed."""

    scan: Scan | None = None
    scan_paths: Sequence[Path] = ()
    """Where the scan may lie, beside the place that the folder remembers."""
    labels: LabelFile | None = None
    models: ModelSet | None = None
    _has_looked_for_scan: bool = False

    def find_scan(self, spine: Spine, files: ResultFiles) -> Scan | None:
        """The result's own scan, or None if it is in none of the known places."""
        if self.scan is None and not self._has_looked_for_scan:
            self._has_looked_for_scan = True
            scan_path = files.ledger.scan_path if files.ledger else None
            remembered = files.folder / scan_path if scan_path else None
            for path in dict.fromkeys(filter(None, [*self.scan_paths, remembered])):
                with suppress(SpinemarkError):
                    self.scan = read_own_scan(spine, path)
                    break
        return self.scan

    def find_labels(self, spine: Spine, options: OutputOptions) -> LabelFile | None:
        """The labels that the options name, or None if they cannot be read any more."""
        if self.labels is None and options.labels and Path(options.labels).is_absolute():
            with suppress(SpinemarkError):
                self.labels = read_labels_to_audit(spine, Path(options.labels), options.scheme)
        return self.labels


def read_labels_to_audit(spine: Spine, path: Path, scheme: str | None) -> LabelFile:
    """Another tool's labels, with the vertebrae on which a mask has two levels. Raises `LabelError`."""
    labels = read_label_file(path, spine.scan.grid, scheme)
    mixed = tuple(find_mixed_labels(spine, labels.mask)) if labels.mask else ()
    return replace(labels, labelling=replace(labels.labelling, mixed=mixed))
