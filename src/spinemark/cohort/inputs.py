"""The scans of a cohort, from a folder or a manifest."""

from dataclasses import dataclass
from pathlib import Path

from spinemark.errors import ScanError, UsageError
from spinemark.files import file_stem
from spinemark.reading.inputs import find_scans, signature_of
from spinemark.reading.manifest import read_manifest
from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix, is_volume
from spinemark.scan import Modality
from spinemark.store import STATE
from spinemark.writing import is_output


@dataclass(frozen=True)
class Input:
    name: str
    """Its path inside the folder, or its case in the manifest. No two are the same."""
    stem: str
    """Where its outputs would best go, relative to the output folder."""
    source: Path | tuple[Path, ...]
    signature: str
    """Changes when one of its files does."""
    modality: Modality | None = None
    series: str | None = None
    is_named: bool = False
    """The user gave the name."""

    @property
    def paths(self) -> list[str]:
        return list(map(str, self.source if isinstance(self.source, tuple) else [self.source]))

    @property
    def path(self) -> Path:
        return self.source[0] if isinstance(self.source, tuple) else self.source

    @property
    def is_dicom(self) -> bool:
        return not is_volume(self.path)


def list_inputs(source: Path, output: Path) -> list[Input]:
    """The scans, with absolute paths: a cluster's workers start in other folders."""
    if not source.exists():
        raise ScanError(f"{source} does not exist.")
    if source.is_file() and has_suffix(source, (*VOLUME_SUFFIXES, ".zip", ".dcm")):
        raise UsageError(f"batch takes a folder or a manifest. For the one file {source}, use locate.")
    inputs = (
        _in_folder(source.resolve(), output)
        if source.is_dir()
        else _in_manifest(source.parent.resolve() / source.name)
    )
    if not inputs:
        raise ScanError(f"There are no scans in {source}.")
    return inputs


def _in_folder(folder: Path, output: Path) -> list[Input]:
    return [
        Input(found.name, (found.folder / found.stem).as_posix(), found.source, found.signature)
        for found in find_scans(folder, output, cache=output / STATE / "studies.cache", skip=is_output)
    ]


def _in_manifest(path: Path) -> list[Input]:
    return [
        Input(e.case, file_stem(e.case), e.image, signature_of(e.image), e.modality, e.series, e.is_named)
        for e in read_manifest(path, need_labels=False)
    ]
