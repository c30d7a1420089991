"""The scans of a cohort, from a folder or a manifest."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.cohort.running.exclusions import Exclusions
from spinemark.core.file_names import file_stem
from spinemark.core.files import STATE
from spinemark.core.scan import Modality
from spinemark.errors import LabelError, ScanError, UsageError
from spinemark.reading.inputs import files_of, find_scans, signature_of
from spinemark.reading.manifest import Entry, read_manifest
from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix, is_volume
from spinemark.reading.sidecars import sidecar_modality
from spinemark.reading.studies import digest, signature_of_files
from spinemark.storage.result_files import is_output

_EXCLUDED, _NAMED_LIKE_A_MASK = "It matches a pattern to exclude.", "It is named like a mask."


@dataclass(frozen=True)
class Input:
    """One scan of a cohort, as the folder or the manifest lists it."""

    name: str
    """Its path inside the folder, or its case in the manifest. No two are the same."""
    stem: str
    """Where its outputs would best go, relative to the output folder."""
    source: Path | tuple[Path, ...]
    signature: str
    """From the file system alone. If it is the same, so is the content."""
    modality: Modality | None = None
    series: str | None = None
    is_named: bool = False
    """The user gave the name."""
    labels: Path | None = None
    scheme: str | None = None
    """Another tool's labels to audit, and how they are numbered."""
    is_listed: bool = False
    """It is a row of a manifest, and was not found in a folder."""

    @property
    def paths(self) -> list[str]:
        return list(map(str, self.source if isinstance(self.source, tuple) else [self.source]))

    @property
    def path(self) -> Path:
        return self.source[0] if isinstance(self.source, tuple) else self.source

    @property
    def is_dicom(self) -> bool:
        return not is_volume(self.path)

    def content_digest(self) -> str:
        """A digest of its files, its labels and its sidecar's modality, which a move does not change."""
        files = list(self.source) if isinstance(self.source, tuple) else files_of(self.source)
        digests = []
        for path in [*files, *(_label_files(self.labels) if self.labels else ())]:
            with suppress(OSError), path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        if modality := sidecar_modality(self.path):
            digests.append(modality)
        return digest(*digests)


@dataclass(frozen=True)
class Inputs:
    """What a folder or a manifest holds."""

    scans: list[Input]
    left_out: dict[str, str]
    """The reason, by the name of each file, folder or row that is excluded, or is named like a mask."""


def list_inputs(source: Path, output: Path, exclusions: Exclusions, *, save_cache: bool = True) -> Inputs:
    """The scans of a folder or a manifest, with absolute paths: a cluster's workers start in other folders.

    Args:
        source: The folder or the manifest.
        output: The output folder, which is not searched, and keeps the cache of DICOM headers.
        exclusions: What to leave out.
        save_cache: False to write nothing.

    Raises:
        ScanError: The source does not exist, holds no scans, or is nested too deeply.
        UsageError: It is a single scan.
        LabelError: The manifest cannot be read.
    """
    if not source.exists():
        raise ScanError(f"{source} does not exist.")
    if source.is_file() and has_suffix(source, (*VOLUME_SUFFIXES, ".zip", ".dcm")):
        raise UsageError(f"batch takes a folder or a manifest. For the one file {source}, use locate.")
    inputs = (
        _in_folder(source.resolve(), output, exclusions, save_cache)
        if source.is_dir()
        else _in_manifest(source.parent.resolve() / source.name, exclusions)
    )
    exclusions.warn_of_unused()
    if not inputs.scans:
        but = " but for those that are excluded" if _EXCLUDED in inputs.left_out.values() else ""
        raise ScanError(f"There are no scans in {source}{but}.")
    return inputs


def _in_folder(folder: Path, output: Path, exclusions: Exclusions, save_cache: bool) -> Inputs:
    left_out = {}

    def is_excluded(path: Path) -> bool:
        if excluded := bool(exclusions.patterns) and exclusions.match(path.relative_to(folder)):
            left_out[path.relative_to(folder).as_posix()] = _EXCLUDED
        return excluded

    def note_mask(path: Path) -> None:
        left_out[path.relative_to(folder).as_posix()] = _NAMED_LIKE_A_MASK

    found = find_scans(
        folder,
        output,
        cache=output / STATE / "studies.cache",
        skip=is_output,
        leave_out=is_excluded,
        on_mask=note_mask,
        save_cache=save_cache,
    )
    scans = [
        Input(each.name, (each.folder / each.stem).as_posix(), each.source, each.signature) for each in found
    ]
    return Inputs(scans, left_out)


def _in_manifest(path: Path, exclusions: Exclusions) -> Inputs:
    inputs = Inputs([], {})
    for entry in read_manifest(path, need_labels=False):
        is_beside = entry.image.is_relative_to(path.parent)
        image = entry.image.relative_to(path.parent) if is_beside else entry.image
        if exclusions.match(Path(entry.case)) | exclusions.match(image):
            inputs.left_out[entry.case] = _EXCLUDED
        else:
            inputs.scans.append(_input_of(entry))
    return inputs


def list_audited(manifest: Path, scheme: str | None) -> list[Input]:
    """Each row's scan with its mask or, if it has none, its other labels."""
    if manifest.is_file() and not has_suffix(manifest, (".csv", ".tsv", ".txt")):
        raise UsageError(
            f"audit takes a scan with its labels, or a CSV manifest. {manifest} alone is neither."
        )
    inputs = []
    for entry in read_manifest(manifest.parent.resolve() / manifest.name, need_labels=False, scheme=scheme):
        if (labels := entry.mask or entry.labels) is None:
            raise LabelError(
                f"{manifest}, line {entry.line}: the row has nothing in a column called mask or labels."
            )
        scan = _input_of(entry)
        signature = digest(scan.signature, signature_of_files(_label_files(labels)))
        inputs.append(replace(scan, signature=signature, labels=labels, scheme=entry.scheme))
    return inputs


def _label_files(labels: Path) -> list[Path]:
    if labels.is_dir():
        return sorted(labels.iterdir())
    return files_of(labels) if is_volume(labels) else [labels]


def _input_of(entry: Entry) -> Input:
    stem, signature = file_stem(entry.case), signature_of(entry.image)
    return Input(
        entry.case, stem, entry.image, signature, entry.modality, entry.series, entry.is_named, is_listed=True
    )
