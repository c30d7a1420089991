"""Opening a DICOM export from a folder, a zip archive, a list of files, or data sets in memory."""

import copy
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pydicom

from spinemark.errors import ScanError
from spinemark.reading.dicom.export import Export
from spinemark.reading.dicom.headers import read_header, reporting_damage
from spinemark.reading.folders import File, files_in, is_hidden
from spinemark.reading.names import first_bytes, is_dicomdir, is_volume, is_zip, name_of, starts_like_dicom


@contextmanager
def open_export(source: Path | tuple[Path, ...]) -> Iterator[Export]:
    """Open a DICOM export, and read its headers.

    Args:
        source: A folder, a DICOMDIR, a zip archive, a tuple of files, or one file, which stands for its
            series.

    Yields:
        The export. Its pixel data can be read until the context ends.

    Raises:
        ScanError: The source does not exist, is not DICOM, or exceeds a limit.
    """
    if isinstance(source, Path):
        source = source.parent if is_dicomdir(source) else source
        _check_source(source)
    if isinstance(source, tuple) or source.is_dir() or is_zip(source):
        with files_in(source) as files:
            yield Export(name_of(source), files)
        return
    header = read_header(File.on_disk(source))
    attributes = header.dataset if header else ()
    holds_whole_series = (
        "PerFrameFunctionalGroupsSequence" in attributes and "ConcatenationUID" not in attributes
    )
    siblings = [] if holds_whole_series else sorted(source.parent.iterdir())
    with files_in(
        (source, *(path for path in siblings if path != source and not is_hidden(path.name)))
    ) as files:
        yield Export(source, files, header)


def export_from_datasets(datasets: Sequence[pydicom.Dataset]) -> Export:
    """Make an export from pydicom data sets, by encoding each as a file in memory.

    Raises:
        DamagedFileError: A data set cannot be encoded.
    """
    files = []
    for number, dataset in enumerate(datasets, 1):
        name, content = Path(f"data set {number}"), io.BytesIO()
        with reporting_damage(File.in_memory(name, b""), "it cannot be encoded"):
            # pydicom fills in the File Meta Information, so copy it to leave the caller's data set unchanged.
            encodable = copy.copy(dataset)
            encodable.file_meta = copy.deepcopy(getattr(dataset, "file_meta", pydicom.FileMetaDataset()))
            encodable.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
            encodable.preamble = bytes(128)
            pydicom.dcmwrite(content, encodable)
        files.append(File.in_memory(name, content.getvalue()))
    return Export(Path("The list of data sets"), files)


def _check_source(path: Path) -> None:
    """Refuse a path that is not a folder, an archive or a DICOM file."""
    if not path.exists():
        raise ScanError(f"{path} does not exist.")
    if path.is_dir():
        return
    if path.stat().st_size == 0:
        raise ScanError(f"{path} is empty.")
    if is_volume(path):
        raise ScanError(f"{path} is a single volume, not DICOM.")
    if not is_zip(path) and not starts_like_dicom(first_bytes(path)):
        raise ScanError(f"{path} is not an image format that spinemark reads: DICOM, NIfTI, NRRD or MHA.")
