"""The files of `--extract` and `--aligned`: parts of the scan at a level."""

from pathlib import Path

from spinemark.measures.aligned import aligned, aligned_grid
from spinemark.measures.slices import extract, parse_range
from spinemark.scan import Scan
from spinemark.spine import Spine
from spinemark.writing.formats import EXTRACT_SUFFIX, Unwritable


def encode_extract(
    suffix: str, spine: Spine, scan: Scan | None, earlier: Path | None, before: Spine | None
) -> bytes:
    """Cut from the scan. Without it, the `earlier` file serves if its levels are where they were `before`."""
    from spinemark.writing import volumes

    ((levels, is_aligned),) = EXTRACT_SUFFIX.findall(suffix)
    if scan is not None:
        try:
            part = (aligned if is_aligned else extract)(spine, scan, levels)
        except KeyError:
            raise Unwritable(_not_in_view(levels, spine)) from None
        return volumes.encode_nifti(part.voxels, part.grid, spine)
    if earlier and before and _place(spine, levels, is_aligned) == _place(before, levels, is_aligned):
        return volumes.with_status(earlier, spine)
    raise Unwritable(
        f"{earlier.name if earlier else levels} showed the wrong level and is removed. "
        f"To cut it again, give renumber the --scan and --{'aligned' if is_aligned else 'extract'} {levels}."
    )


def _place(spine: Spine, levels: str, is_aligned: bool) -> object:
    """All that decides what the file holds."""
    try:
        if is_aligned:
            return aligned_grid(spine, levels).voxel_to_lps.tolist()
        return [spine[end].center for end in parse_range(levels)]
    except KeyError:
        return None


def _not_in_view(levels: str, spine: Spine) -> str:
    missing = [end for end in dict.fromkeys(parse_range(levels)) if end not in spine] or [levels]
    named = f"the levels found are {', '.join(spine.levels)}" if spine.levels else "no level is named"
    verb = "is" if len(missing) == 1 else "are"
    return f"{levels} was not extracted: {' and '.join(missing)} {verb} not in view; {named}."
