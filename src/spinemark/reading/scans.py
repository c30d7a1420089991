"""Reading a scan from any supported source."""

import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.scan import AIR_HU, Modality, Scan, Source
from spinemark.errors import ScanError, UsageError
from spinemark.reading import names
from spinemark.reading.folders import files_in
from spinemark.reading.limits import check_grid
from spinemark.reading.modality import assess_intensities, sample_intensities
from spinemark.reading.modality_codes import describe_modality
from spinemark.reading.sidecars import sidecar_modality
from spinemark.reading.volume import Volume, apply_rescale, reporting_failure

_LOWEST_HU = -1024
"""Lower values are padding outside the reconstructed field of view, and are clipped to this."""
_HEADER_SUFFIXES = tuple(suffix for suffix in names.VOLUME_SUFFIXES if not suffix.startswith(".img"))
_MAX_FILES_OF_A_VOLUME = 6
"""An archive with more files is taken as a DICOM export, which may hold a converted volume too."""


def read_scan(source: Any, *, modality: Modality | str | None = None, series: str | None = None) -> Scan:
    """Read a CT or MR scan.

    Args:
        source: A NIfTI, Analyze, NRRD or MetaImage file; a DICOM folder, zip archive, file or list of files;
            pydicom data sets; a SimpleITK or nibabel image; or a `Scan`.
        modality: "CT" or "MR". It overrides the header and the intensities.
        series: The DICOM series to read, by its UID or Series Number. By default the most suitable one.

    Returns:
        The scan, with CT in Hounsfield units, and with padding and NaN replaced by background.

    Raises:
        ScanError: The source cannot be read, or is not a CT or MR scan.
        UsageError: `source` has an unsupported type, or `modality` is unknown.
    """
    requested = Modality(modality) if modality else None
    if isinstance(source, Scan):
        return _standardise(source, requested or source.modality, "The scan", in_place=False)
    path = None
    series = None if series is None else str(series)
    if datasets := _datasets_in(source):
        from spinemark.reading.dicom.sources import export_from_datasets

        volume = export_from_datasets(datasets).read(series, requested)
    elif isinstance(source, str | os.PathLike) or (isinstance(source, tuple | list) and source):
        files = Path(source) if isinstance(source, str | os.PathLike) else tuple(map(Path, source))
        path = names.name_of(files)
        volume = read_volume(files, series, requested)
    else:
        volume = _from_memory(source)

    name, doubts = path or "The image", volume.doubts
    if volume.modality not in (None, *Modality) and not requested:
        raise ScanError(f"{name} is {describe_modality(str(volume.modality))}. Only CT and MR are handled.")
    if requested and volume.modality not in (None, requested):
        text = f"The scan was taken as {requested}, as asked, though its header says otherwise."
        doubts += (Doubt("modality_overruled", Scope.SCAN, text),)
    known = requested or (Modality(volume.modality) if volume.modality else None)
    provenance = Source(
        volume.grid(name), path, volume.dicom, volume.notes, volume.interpolated_slices, volume.stations
    )
    scan = Scan(volume.voxels, volume.voxel_to_lps, known or Modality.CT, provenance, doubts)
    return _standardise(scan, known, name, in_place=True)


def read_volume(
    source: Path | tuple[Path, ...], series: str | None = None, modality: Modality | None = None
) -> Volume:
    """Read the voxels as the file stores them, without assessing their intensities.

    Args:
        source: A volume file, a zip archive, a DICOM folder or file, or a tuple of DICOM files.
        series: The DICOM series to read.
        modality: The modality to prefer within a DICOM study.

    Raises:
        ScanError: The source cannot be read.
    """
    with reporting_failure(names.name_of(source)):
        if isinstance(source, Path) and source.is_file():
            if names.is_volume(source):
                return _read_volume_file(source, series)
            if names.is_zip(source) and (volume := _read_zipped_volume(source, series)):
                return volume
        from spinemark.reading.dicom.sources import open_export

        with open_export(source) as export:
            return export.read(series, modality)


def _read_volume_file(path: Path, series: str | None, stored_bytes: int | None = None) -> Volume:
    """`stored_bytes` is the size of the archive that the file was unpacked from, if any."""
    if series:
        raise ScanError(f"{path} is not DICOM, so it has no series to pick.")
    if path.stat().st_size == 0:
        raise ScanError(f"{path} is empty.")
    if names.has_suffix(path, names.NIFTI_SUFFIXES):
        from spinemark.reading.nifti import read_nifti

        volume = read_nifti(path, stored_bytes)
    else:
        from spinemark.reading.itk import read_itk

        volume = read_itk(path, stored_bytes)
    return replace(volume, modality=volume.modality or sidecar_modality(path))


def _read_zipped_volume(archive: Path, series: str | None) -> Volume | None:
    """Read an archive that holds one volume, with at most its data file, a sidecar or notes. Else None."""
    with files_in(archive) as files, tempfile.TemporaryDirectory() as folder:
        volumes = [file for file in files if names.has_suffix(file.path, _HEADER_SUFFIXES)]
        if len(volumes) != 1 or len(files) > _MAX_FILES_OF_A_VOLUME:
            return None
        siblings = [file for file in files if file.path.parent == volumes[0].path.parent]
        try:
            for file in siblings:
                with file.open() as packed, Path(folder, file.path.name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            return _read_volume_file(Path(folder, volumes[0].path.name), series, archive.stat().st_size)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ScanError(f"{archive} is truncated or corrupt.") from error
        except ScanError as error:
            raise type(error)(str(error).replace(folder, str(archive))) from error


def _datasets_in(source: Any) -> list[Any]:
    """The source as a list of pydicom data sets. Empty if it is something else."""
    pydicom = sys.modules.get("pydicom")
    items = list(source) if isinstance(source, tuple | list) else [source]
    return items if pydicom and all(isinstance(item, pydicom.Dataset) for item in items) else []


def _from_memory(image: Any) -> Volume:
    # A caller who passes such an image has already imported its library, so it need not be imported here.
    if (sitk := sys.modules.get("SimpleITK")) and isinstance(image, sitk.Image):
        from spinemark.reading.itk import from_sitk

        return from_sitk(image, "The image")
    if (nibabel := sys.modules.get("nibabel")) and isinstance(image, nibabel.spatialimages.SpatialImage):
        from spinemark.reading.nifti import from_nibabel

        return from_nibabel(image)
    raise UsageError(
        f"A scan is a path, a Scan, pydicom data sets, or a SimpleITK or nibabel image, "
        f"not {type(image).__name__}. For an array, use Scan(voxels, voxel_to_lps, modality)."
    )


def _standardise(scan: Scan, modality: Modality | None, name: object, *, in_place: bool) -> Scan:
    """Return the scan with its modality decided, CT in HU, and padding and NaN replaced by background.

    With `in_place`, the scan's voxels may be overwritten.
    """
    check_grid(scan.grid, name)
    voxels = scan.voxels
    if voxels.dtype.kind not in "buif":
        raise ScanError(f"{name} holds colours or other values that are not one number a voxel.")
    with np.errstate(over="ignore"):
        if voxels.dtype.name not in ("uint8", "int16", "uint16", "float32") or not voxels.dtype.isnative:
            voxels, in_place = voxels.astype(np.float32), True
    values = sample_intensities(voxels)
    assessment = assess_intensities(values if len(values) else np.zeros(1, np.float32), scan.grid, modality)
    is_ct = assessment.modality is Modality.CT
    has_padding = is_ct and len(values) and values[0] - assessment.offset < _LOWEST_HU
    has_non_finite = voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all()

    if not in_place and (assessment.offset or has_padding or has_non_finite):
        voxels = voxels.copy("K")
    voxels = apply_rescale(voxels, 1.0, -float(assessment.offset))
    if has_non_finite:
        for plane in voxels.T:
            plane[~np.isfinite(plane)] = AIR_HU if is_ct else 0
    if has_padding:
        np.maximum(voxels, _LOWEST_HU, out=voxels)
    doubts = tuple(dict.fromkeys(scan.doubts + assessment.doubts))
    if voxels is scan.voxels and (assessment.modality, doubts) == (scan.modality, scan.doubts):
        return scan
    return Scan(voxels, scan.voxel_to_lps, assessment.modality, scan.source, doubts)
