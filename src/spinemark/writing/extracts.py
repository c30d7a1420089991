"""The files of `--extract`: a slice through a level, or a crop to a range."""

from pathlib import Path

from spinemark.measures.slices import extract, parse_range
from spinemark.observations import Point
from spinemark.scan import Scan
from spinemark.spine import Spine
from spinemark.writing.formats import Unwritable


def encode_extract(
    suffix: str, spine: Spine, scan: Scan | None, earlier: Path | None, before: Spine | None
) -> bytes:
    """Cut from the scan. Without it, the `earlier` file serves if its levels are where they were `before`."""
    from spinemark.writing import volumes

    levels = suffix.removeprefix("_").removesuffix(".nii.gz")
    ends = parse_range(levels)
    if scan is not None:
        if missing := [end for end in dict.fromkeys(ends) if end not in spine]:
            named = f"the levels found are {', '.join(spine.levels)}" if spine.levels else "no level is named"
            verb = "is" if len(missing) == 1 else "are"
            raise Unwritable(
                f"{levels} was not extracted: {' and '.join(missing)} {verb} not in view; {named}."
            )
        part = extract(spine, scan, levels)
        return volumes.encode_nifti(part.voxels, part.grid, spine)
    if earlier and before and all(_center(spine, end) == _center(before, end) for end in ends):
        return volumes.with_status(earlier, spine)
    raise Unwritable(
        f"{earlier.name if earlier else levels} showed the wrong level and is removed. "
        f"To cut it again, give renumber the --scan and --extract {levels}."
    )


def _center(spine: Spine, level: str) -> Point | None:
    return spine[level].center if level in spine else None
