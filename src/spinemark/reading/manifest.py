"""Manifests: which scans and labels make up a data set."""

import csv
from dataclasses import dataclass
from pathlib import Path

from spinemark.scan import Modality


@dataclass(frozen=True)
class Entry:
    """One scan of a data set. What the manifest does not say is None."""

    case: str
    patient: str
    image: Path
    modality: Modality | None = None
    split: str | None = None
    labels: Path | None = None
    mask: Path | None = None
    source: str | None = None
    licence: str | None = None
    labelled_by: str | None = None
    series: str | None = None
    scheme: str | None = None
    line: int | None = None


def read_manifest(path: Path | str, *, need_labels: bool = True, scheme: str | None = None) -> list[Entry]:
    path = Path(path)
    with path.open(encoding="utf-8-sig") as file:
        return [
            Entry(
                r["case"],
                r["patient"],
                path.parent / r["image"],
                Modality(r["modality"]),
                r["split"],
                path.parent / r["labels"],
                path.parent / r["mask"] if r.get("mask") else None,
                r.get("source"),
                r.get("licence"),
                r.get("labelled_by"),
                None,
                scheme,
                n,
            )
            for n, r in enumerate(csv.DictReader(file), 2)
        ]
