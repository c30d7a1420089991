"""Whether a file that cannot be read is a slice of the chosen stack, or only lies beside it."""

from spinemark.errors import ScanError
from spinemark.reading.dicom.geometry import missing_slices
from spinemark.reading.dicom.headers import DamagedFileError
from spinemark.reading.dicom.stacks import Stack
from spinemark.reading.folders import File
from spinemark.reading.names import DICOM_SUFFIXES, has_suffix


def misnamed(strays: list[File]) -> list[DamagedFileError]:
    """The files that are only named like DICOM."""
    return [
        DamagedFileError(file, "it has no header" if file.size else "it is empty")
        for file in strays
        if has_suffix(file.path, DICOM_SUFFIXES)
    ]


def check_whole(
    stack: Stack, stacks: list[Stack], damaged: list[DamagedFileError], strays: list[File]
) -> None:
    """Raise for a damaged file that names the stack's series, or that nothing else in its folder explains."""
    series = stack.first.header.series
    folders = {frame.header.file.path.parent for frame in stack.frames}
    neighbours = [other for other in stacks if other.first.header.file.path.parent in folders]
    suspects = []
    if missing_slices(stack).any():
        suspects = damaged + misnamed(strays)
        suspects += [
            DamagedFileError(other.first.header.file, "it gives no position and orientation")
            for other in neighbours
            if other.normal is None and other.first.size == stack.first.size
            if other.first.header.series == series
        ]
    elif all(other.first.header.series == series for other in neighbours):
        suspects = damaged
    for error in damaged + suspects:
        if error.series == series or (
            not error.series and error in suspects and error.file.path.parent in folders
        ):
            raise error


def with_the_missing(error: DamagedFileError, stack: Stack, unread: int) -> ScanError:
    """Mending the one file is not enough if more slices are missing than there are `unread` files."""
    lost = int(missing_slices(stack).sum()) - unread
    if lost < 1:
        return error
    return ScanError(f"{error} {lost} more {'slice is' if lost == 1 else 'slices are'} missing altogether.")
