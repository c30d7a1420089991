"""A DICOM export, as it comes from a PACS: sorting its files into stacks, and reading one as a volume."""

import math
import re
from pathlib import Path

import numpy as np

from spinemark.core.dicom_images import DicomSeries, DicomSlice, StudyImage
from spinemark.core.scan import AIR_HU, Modality
from spinemark.errors import ScanError, SeveralScansError, TooLargeError
from spinemark.reading.dicom import geometry
from spinemark.reading.dicom.damage import add_missing_slice_count, check_no_damaged_slice, misnamed_files
from spinemark.reading.dicom.frames import Frame, frames_of
from spinemark.reading.dicom.headers import (
    INVALID_VALUES,
    DamagedFileError,
    Fields,
    Header,
    read_header,
    reporting_damage,
)
from spinemark.reading.dicom.pixels import read_pixels
from spinemark.reading.dicom.selection import (
    best_stack,
    is_spectral,
    plane_of,
    stacks_with_other_levels,
    unusable_reason,
)
from spinemark.reading.dicom.species import species_doubts
from spinemark.reading.dicom.stacks import Stack, sort_into_stacks
from spinemark.reading.dicom.stations import find_stations
from spinemark.reading.dicom.study import study_images
from spinemark.reading.folders import File
from spinemark.reading.limits import MAX_DICOM_HEADER_BYTES, check_grid, check_inflation
from spinemark.reading.modality_codes import describe_modality
from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix
from spinemark.reading.stitching import STATION_SEPARATOR, stitch_stations
from spinemark.reading.volume import Volume

_MAX_FILES_IN_NOTES = 3
_NO_CONTRAST_AGENT = ("NO", "NONE", "NATIVE", "N", "-")
"""Values of Contrast/Bolus Agent that mean that none was given."""


class Export:
    """The headers of a set of files, sorted into stacks.

    Args:
        name: What error messages call the export.
        files: Its files. They must stay open while the export is in use.
        reference: If given, only the series of this file is kept.

    Attributes:
        stacks: The stacks of all series.
        non_images: The DICOM objects without pixel data, such as reports.
        damaged: An error for each DICOM file that could not be read.
        non_dicom: The files that are not DICOM.

    Raises:
        TooLargeError: A deflated file, or all the headers together, inflate to more than the limit.
    """

    def __init__(self, name: Path, files: list[File], reference: Header | None = None) -> None:
        self.name, self.reference = name, reference
        self.damaged: list[DamagedFileError] = []
        self.non_dicom: list[File] = []
        self.non_images: list[Header] = []
        frames: list[Frame] = []
        inflated_bytes = 0
        for file in files:
            try:
                header = read_header(file)
                inflated_bytes += max(header.length - file.stored_size, 0) if header else 0
                if inflated_bytes > MAX_DICOM_HEADER_BYTES:
                    raise TooLargeError(
                        f"{name} is too large: its headers inflate by over {MAX_DICOM_HEADER_BYTES >> 20} MB."
                    )
                if header is None:
                    self.non_dicom.append(file)
                elif header.pixels is None:
                    self.non_images.append(header)
                else:
                    frames += frames_of(header)
            except DamagedFileError as error:
                self.damaged.append(error)
        self.stacks = sort_into_stacks(frames)
        if reference:
            self._keep_series_of(reference)

    def _keep_series_of(self, reference: Header) -> None:
        # A stack's series is not the file's own where an anonymiser gave each slice a new UID.
        series = {
            stack.series
            for stack in self.stacks
            if any(frame.header.series == reference.series for frame in stack.frames)
        }
        self.stacks = [
            stack
            for stack in self.stacks
            if stack.series in series and stack.first.header.patient == reference.patient
        ]
        self.non_images = [header for header in self.non_images if header.series == reference.series]

    def select(self, series: str | None = None, modality: Modality | None = None) -> list[Stack]:
        """Select the stacks that make up the scan.

        Args:
            series: A stack's key or a Series Number, or several joined by `+` for MR stations. By default the
                best stack is selected, with the stations that continue it.
            modality: The modality to prefer.

        Returns:
            One stack, or the stations of a sagittal MR from superior to inferior.

        Raises:
            ScanError: There is no such series or no usable one, the export holds several patients, or the
                named series are not stations.
        """
        if not series:
            best = self._best(None, modality)
            return find_stations(best, self._usable_in_study(best))
        requested = list(
            dict.fromkeys(self._best(part, modality) for part in series.split(STATION_SEPARATOR))
        )
        stations = find_stations(requested[0], requested)
        if len(stations) < len(requested):
            raise ScanError(f"The series {series} are not sagittal MR stations that continue one another.")
        return stations

    def read(self, series: str | None = None, modality: Modality | None = None) -> Volume:
        """Read the stacks that `select` returns for the same arguments, as one volume.

        Raises:
            ScanError: No stack can be selected, a slice is damaged, or the volume is too large.
        """
        stacks = self.select(series, modality)
        images = tuple(study_images(self.stacks, stacks[0]))
        same_modality = [
            stack
            for stack in self._usable_in_study(stacks[0])
            if modality in (None, stack.first.header.modality)
        ]
        other_keys = tuple(stack.key for stack in stacks_with_other_levels(stacks, same_modality))
        volumes = [self._read_stack(stack, self._notes(stacks), images, other_keys) for stack in stacks]
        return volumes[0] if len(volumes) == 1 else stitch_stations(volumes, self.name)

    def _usable_in_study(self, stack: Stack) -> list[Stack]:
        header = stack.first.header
        return [
            other
            for other in self.stacks
            if not unusable_reason(other)
            and (other.first.header.patient, other.first.header.study) == (header.patient, header.study)
        ]

    def _best(self, series: str | None, modality: Modality | None) -> Stack:
        """The best of the stacks that `series` names, by key or by Series Number, or else of all stacks."""
        stacks = self._matching(series.strip()) if series else self.stacks
        if not stacks:
            unreadable = self.damaged + misnamed_files(self.non_dicom)
            raise unreadable[0] if unreadable else self._no_images_error()
        patients = {stack.first.header.patient for stack in stacks} - {("", "")}
        if len(patients) > 1:
            raise SeveralScansError(
                f"{self.name} holds scans of more than one patient ({len(patients)}).",
                "Give one patient's files, or use `spinemark batch`.",
            )
        usable = [stack for stack in stacks if not unusable_reason(stack)]
        if not usable:
            reasons = "; ".join(dict.fromkeys(str(unusable_reason(stack)) for stack in stacks))
            prefix = f"The series {series} of " if series else ""
            refusal = ScanError(f"{prefix}{self.name} holds no CT or MR volume, only {reasons}.")
            raise self.damaged[0] if self.damaged else refusal
        usable = [stack for stack in usable if stack.first.header.modality == modality] or usable
        if self.reference:
            path = self.reference.file.path
            with_file = [
                stack for stack in usable if any(frame.header.file.path == path for frame in stack.frames)
            ]
            usable = with_file or usable
        return best_stack(usable)

    def _read_stack(
        self, stack: Stack, notes: list[str], images: tuple[StudyImage, ...], other_keys: tuple[str, ...]
    ) -> Volume:
        grid = geometry.grid_of(stack)
        check_grid(grid, self.name)
        files = {frame.header.file for frame in stack.frames}
        voxel_bytes = math.prod(grid.shape) * (2 if stack.first.header.modality == Modality.CT else 4)
        check_inflation(voxel_bytes, sum(file.stored_size for file in files), self.name)
        try:
            check_no_damaged_slice(stack, self.stacks, self.damaged, self.non_dicom)
            slices = read_pixels(stack.frames)
        except DamagedFileError as error:
            raise add_missing_slice_count(
                error, stack, len(self.damaged + misnamed_files(self.non_dicom))
            ) from None
        modality = stack.first.header.modality
        offsets, plane_count = geometry.slice_offsets(stack, grid), grid.shape[2]
        fill = AIR_HU if modality == Modality.CT else 0
        voxels = geometry.resample_evenly(slices, offsets, fill, plane_count)
        nearest_frames = [
            stack.frames[round(index)] for index in geometry.slice_indices(offsets, plane_count)
        ]
        return Volume(
            voxels.T,
            grid.voxel_to_lps,
            (*geometry.doubts(stack, grid), *species_doubts(stack.first.header)),
            (*notes, *geometry.notes(stack, grid)),
            modality,
            DicomSeries(
                stack.key, tuple(map(_dicom_slice, nearest_frames)), images, is_spectral(stack), other_keys
            ),
            geometry.planes_in_gaps(stack, offsets, plane_count),
        )

    def _matching(self, series: str) -> list[Stack]:
        stacks = [stack for stack in self.stacks if stack.key == series]
        stacks = stacks or [stack for stack in self.stacks if stack.first.header.number == series]
        if self.stacks and not stacks:
            raise ScanError(f"{self.name} has no series {series}. `spinemark series` lists what is there.")
        return stacks

    def _notes(self, stacks: list[Stack]) -> list[str]:
        unreadable = [error.file.path.name for error in self.damaged + misnamed_files(self.non_dicom)]
        notes = [f"Skipped {name}, which cannot be read." for name in unreadable[:_MAX_FILES_IN_NOTES]]
        if len(self.stacks) > 1 or self.non_images:
            selected = " and ".join(map(_describe, stacks))
            notes.append(
                f"Took series {selected}: --series {STATION_SEPARATOR.join(stack.key for stack in stacks)}"
            )
        if others := self._count_other_studies(stacks[0]):
            notes.append(
                f"The input holds {others + 1} studies of this patient, and only one was analysed. "
                "`spinemark series` lists the series of all."
            )
        return notes

    def _count_other_studies(self, selected: Stack) -> int:
        """How many more studies of the same patient have a CT or MR volume."""
        header = selected.first.header
        studies = {
            stack.first.header.study
            for stack in self.stacks
            if stack.first.header.patient == header.patient and not unusable_reason(stack)
        }
        return len(studies - {header.study, ""})

    def _no_images_error(self) -> ScanError:
        if codes := {header.modality for header in self.non_images} - {""}:
            modalities = "; ".join(map(describe_modality, sorted(codes)))
            return ScanError(f"{self.name} holds no CT or MR images, only {modalities}.")
        if any(has_suffix(file.path, (*VOLUME_SUFFIXES, ".zip")) for file in self.non_dicom):
            return SeveralScansError(
                f"{self.name} holds volume files or archives, not DICOM images.",
                "Name one of them, unpacked, or run `spinemark batch` on their folder.",
            )
        if self.non_dicom or self.non_images:
            return ScanError(f"{self.name} holds no DICOM images.")
        return ScanError(f"{self.name} is empty.")


def _describe(stack: Stack) -> str:
    header = stack.first.header
    return (
        f"{header.number or 'without a number'} ({plane_of(stack)} {header.modality}, "
        f"{len(stack.frames)} slices, {stack.step_mm:.3g} mm apart)"
    )


def _dicom_slice(frame: Frame) -> DicomSlice:
    fields = frame.fields
    with reporting_damage(frame.header.file, INVALID_VALUES):
        contrast_given = _contrast_given(fields)
        voltage = fields.text("KVP")
    return DicomSlice(
        frame.header.dataset,
        np.array(frame.position_lps),
        None if frame.index is None else frame.index + 1,
        float(voltage) if re.fullmatch(r"[1-9]\d{1,2}(\.\d*)?", voltage) else None,
        contrast_given,
        frame.thickness_mm,
    )


def _contrast_given(fields: Fields) -> bool | None:
    """None if the header names no agent. One may still have been given: anonymisers remove the attribute."""
    if agent := fields.text("ContrastBolusAgent").upper():
        return agent not in _NO_CONTRAST_AGENT
    return True if fields.values("ContrastBolusAgentSequence") else None
