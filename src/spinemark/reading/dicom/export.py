"""A set of DICOM files as they came from a PACS: what is in it, and the volume of the stack that suits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from spinemark.errors import ScanError
from spinemark.reading.dicom import geometry
from spinemark.reading.dicom.choice import best_stack, plane_of, why_unusable
from spinemark.reading.dicom.frames import Frame, frames_of
from spinemark.reading.dicom.headers import DamagedFileError, Header, read_header
from spinemark.reading.dicom.pixels import read_pixels
from spinemark.reading.dicom.stacks import Stack, stacks_of
from spinemark.reading.folders import File, files_in, is_hidden
from spinemark.reading.limits import check_extent, check_shape
from spinemark.reading.modality import unhandled
from spinemark.reading.names import DICOM_SUFFIXES, VOLUME_SUFFIXES, has_suffix, is_zip, name_of
from spinemark.reading.volume import Volume
from spinemark.scan import AIR_HU, DicomSeries, DicomSlice, Modality

_SEE_SERIES = "`spinemark series` lists what is there."


@contextmanager
def open_export(source: Path | tuple[Path, ...]) -> Iterator["Export"]:
    """Open a folder, a zip archive, a list of files, or one file, which stands for its series."""
    if isinstance(source, tuple) or source.is_dir() or is_zip(source):
        with files_in(source) as files:
            yield Export(name_of(source), files)
        return
    header = read_header(File.on_disk(source))
    siblings = [source]
    if header and (
        "PerFrameFunctionalGroupsSequence" not in header.dataset or "ConcatenationUID" in header.dataset
    ):
        siblings += sorted(
            path for path in source.parent.iterdir() if path != source and not is_hidden(path.name)
        )
    with files_in(tuple(siblings)) as files:
        yield Export(source, files, header)


class Export:
    """The headers of some files, sorted into stacks. With `sample`, only that file's series."""

    def __init__(self, name: Path, files: list[File], sample: Header | None = None) -> None:
        self.name, self.sample = name, sample
        self.damaged: list[DamagedFileError] = []
        self.strays: list[File] = []
        self.documents: list[Header] = []
        frames: list[Frame] = []
        for file in files:
            try:
                header = read_header(file)
                if header is None:
                    self.strays.append(file)
                elif sample and (header.patient, header.series) != (sample.patient, sample.series):
                    continue
                elif header.pixels is None:
                    self.documents.append(header)
                else:
                    frames += frames_of(header)
            except DamagedFileError as error:
                self.damaged.append(error)
        self.stacks = stacks_of(frames)

    def choose(self, series: str | None = None, modality: Modality | None = None) -> Stack:
        """The best of the stacks that `series` names, by key or by series number, or of them all."""
        stacks = self._named(series.strip()) if series else self.stacks
        if not stacks:
            raise self.damaged[0] if self.damaged else ScanError(self._why_empty())
        patients = {stack.first.header.patient for stack in stacks} - {("", "")}
        if len(patients) > 1:
            raise ScanError(
                f"{self.name} holds scans of more than one patient ({len(patients)}). "
                "Give one patient's files, or use `spinemark batch`."
            )
        usable = [stack for stack in stacks if not why_unusable(stack)]
        if not usable:
            found = "; ".join(dict.fromkeys(str(why_unusable(stack)) for stack in stacks))
            chosen = f"The series {series} of " if series else ""
            refusal = ScanError(f"{chosen}{self.name} holds no CT or MR volume, only {found}.")
            raise self.damaged[0] if self.damaged else refusal
        usable = [stack for stack in usable if stack.first.header.modality == modality] or usable
        if self.sample:
            path = self.sample.file.path
            usable = [s for s in usable if any(f.header.file.path == path for f in s.frames)] or usable
        return best_stack(usable)

    def read(self, stack: Stack) -> Volume:
        grid = geometry.grid_of(stack)
        check_shape(grid.shape, self.name)
        check_extent(grid, self.name)
        notes = self._notes(stack)
        modality = stack.first.header.modality
        offsets, count = geometry.offsets_of(stack, grid), grid.shape[2]
        fill = AIR_HU if modality == Modality.CT else 0
        voxels = geometry.evened(read_pixels(stack.frames), offsets, fill, count)
        if not np.array_equal(offsets[:, 2], np.arange(count)):
            notes.append(
                f"The slices are unevenly spaced, and were resampled to {grid.spacing_mm[2]:.3g} mm."
            )
        nearest = [stack.frames[round(index)] for index in geometry.slice_indices(offsets, count)]
        slices = tuple(
            DicomSlice(f.header.dataset, np.array(f.position_lps), None if f.index is None else f.index + 1)
            for f in nearest
        )
        warnings = geometry.doubts(stack, grid)
        return Volume(
            voxels.T, grid.voxel_to_lps, warnings, tuple(notes), modality, DicomSeries(stack.key, slices)
        )

    def _named(self, series: str) -> list[Stack]:
        stacks = [stack for stack in self.stacks if stack.key == series]
        stacks = stacks or [stack for stack in self.stacks if stack.first.header.number == series]
        if self.stacks and not stacks:
            raise ScanError(f"{self.name} has no series {series}. {_SEE_SERIES}")
        return stacks

    def _notes(self, stack: Stack) -> list[str]:
        """What the user should know of the choice. Raises if a file that belongs to the stack is damaged."""
        notes = [
            f"Passed over {file.path.name}, which cannot be read." for file in self._unreadable(stack)[:3]
        ]
        if len(self.stacks) > 1 or self.documents:
            header = stack.first.header
            notes.append(
                f"Took series {header.number or 'without a number'} ({plane_of(stack)} {header.modality}, "
                f"{len(stack.frames)} slices, {stack.step_mm:.3g} mm apart): --series {stack.key}"
            )
        return notes

    def _unreadable(self, stack: Stack) -> list[File]:
        """Damaged files that the stack can do without. Where one may be a slice of it, that is raised."""
        series = stack.first.header.series
        folders = {frame.header.file.path.parent for frame in stack.frames}
        holed = geometry.missing_slices(stack).any()
        alone = all(
            other.first.header.series == series
            for other in self.stacks
            if other.first.header.file.path.parent in folders
        )
        for error in self.damaged:
            beside = error.file.path.parent in folders and not error.series
            if error.series == series or (beside and (holed or (alone and not self.sample))):
                raise error
        misnamed = [file for file in self.strays if has_suffix(file.path, DICOM_SUFFIXES)]
        if holed:
            for file in misnamed:
                if file.path.parent in folders:
                    raise DamagedFileError(file, "it is empty" if file.size == 0 else "it has no header")
            for other in self.stacks:
                if other.normal is None and (other.first.header.series, other.first.size) == (
                    series,
                    stack.first.size,
                ):
                    raise DamagedFileError(other.first.header.file, "it gives no position and orientation")
        return [error.file for error in self.damaged] + misnamed

    def _why_empty(self) -> str:
        if codes := {header.modality for header in self.documents} - {""}:
            return f"{self.name} holds no CT or MR images, only {'; '.join(map(unhandled, sorted(codes)))}."
        if any(has_suffix(file.path, (*VOLUME_SUFFIXES, ".zip")) for file in self.strays):
            return (
                f"{self.name} holds volume files or archives, not DICOM images. "
                "Name one of those files, or run `spinemark batch` on a folder of them."
            )
        return (
            f"{self.name} holds no DICOM images."
            if self.strays or self.documents
            else f"{self.name} is empty."
        )
