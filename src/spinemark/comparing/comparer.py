"""`spinemark.compare`: the way through, from two scans to their comparison."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from spinemark.comparing.attenuation_change import hu_change
from spinemark.comparing.comparison import Comparison, MatchStatus, Pair, Reason
from spinemark.comparing.examinations import Examination, examine
from spinemark.comparing.height_change import body_heights, height_change
from spinemark.comparing.matching import MIN_PAIRS, MatchedPair, Matching, Verdict, match
from spinemark.comparing.naming import SharedNumbering, share_names
from spinemark.comparing.vertebra_images import is_better_fixed, vertebra_images
from spinemark.core.doubts import Scope
from spinemark.core.spine import Spine, Status
from spinemark.core.threads import one_blas_thread
from spinemark.pipeline.locator import Locator
from spinemark.writing.options import OutputOptions

_REASONS_BY_VERDICT = {
    Verdict.UNCLEAR: Reason(
        "unclear_match",
        "No one way to pair the vertebrae is clearly best. Check the pairs, and that this is one patient.",
    ),
    Verdict.BROKEN: Reason(
        "broken_match",
        "The pairs do not run on without a gap: one scan may have a missed or a false vertebra.",
    ),
    Verdict.NONE: Reason(
        "no_match",
        "The vertebrae do not match: these are two patients, "
        f"or the scans share fewer than {MIN_PAIRS} vertebrae.",
    ),
}
_OTHER_PATIENT_ID = Reason("patient_ids_differ", "The two scans have different patient IDs.")
_NAMES_DIFFER = Reason("names_differ", "The two results name some of the matched vertebrae differently.")


def compare(
    earlier: object,
    later: object,
    *,
    earlier_scan: object = None,
    later_scan: object = None,
    output: str | PathLike[str] | None = None,
    formats: str | Iterable[str] = ("json", "png"),
    locator: Locator | None = None,
) -> Comparison:
    """Match the vertebrae of two scans of one patient, give both one numbering, and measure what has changed.

    Args:
        earlier: The first in time: whatever `read_scan` reads, the path of a stored result, or a `Spine`.
        later: The second, likewise.
        earlier_scan: The scan of a `Spine`, or of a stored result whose scan is no longer where it was read.
        later_scan: Likewise.
        output: A folder to write into, as `spinemark compare` does. Without it, no file is written.
        formats: Those of each scan's own result in that folder.
        locator: Finds the vertebrae in a scan. Keep one for many comparisons, or to use your own models.

    Returns:
        The comparison, with both results. Check its `status` before you trust a pair, and its
        `level_status` before you trust a level.

    Raises:
        UsageError: A `Spine` comes without its scan, or a format is unknown.
        ScanError: A scan cannot be read or found.
        LabelError: A stored result cannot be read.
        CorrectionError: A scan is not the one that its result was made from.
        OutputError: The folder cannot be written, or a file that would be replaced is not ours.
    """
    locator, options = locator or Locator(), OutputOptions.checked(formats, (), ())
    folder = None if output is None else Path(output)
    first = examine(earlier, earlier_scan, "earlier", locator, folder)
    second = examine(later, later_scan, "later", locator, folder)
    comparison = compare_examinations(first, second)
    if folder is None:
        return comparison
    from spinemark.comparing.saving import save_comparison  # The picture's libraries load only for files.

    return save_comparison(comparison, first, second, folder, options, locator.models)


def compare_examinations(earlier: Examination, later: Examination) -> Comparison:
    """The work of `compare`, once both scans are located."""
    unusable = tuple(_unusable(earlier.spine, later.spine))
    matching = Matching(Verdict.NONE) if unusable else match_examinations(earlier, later)
    doubts = list(unusable)
    if not unusable and matching.verdict in _REASONS_BY_VERDICT:
        doubts.append(_REASONS_BY_VERDICT[matching.verdict])
    if earlier.patient_id and later.patient_id and earlier.patient_id != later.patient_id:
        doubts.append(_OTHER_PATIENT_ID)

    # Names pass only between scans that are surely of the same bones.
    sure_pairs = [] if doubts else [(pair.fixed, pair.moving) for pair in matching.pairs]
    numbering = share_names(earlier.spine, later.spine, sure_pairs)
    earlier, later = replace(earlier, spine=numbering.earlier), replace(later, spine=numbering.later)
    pairs = tuple(_pair(each, earlier, later) for each in matching.pairs)
    if sure_pairs:
        doubts += _doubts_about_names(numbering, pairs)
        doubts += _doubts_of_result("earlier", earlier.spine, {pair.earlier_id for pair in pairs})
        doubts += _doubts_of_result("later", later.spine, {pair.later_id for pair in pairs})
    status = MatchStatus.REVIEW if doubts else MatchStatus.OK
    if not pairs:
        status = MatchStatus.NO_MATCH
    return Comparison(status, tuple(doubts), pairs, numbering.earlier, numbering.later)


def match_examinations(earlier: Examination, later: Examination) -> Matching:
    """The vertebrae that two scans share, with the earlier scan as the fixed one."""
    with one_blas_thread():
        first = vertebra_images(earlier.spine, earlier.scan, earlier.masks, later.scan)
        second = vertebra_images(later.spine, later.scan, later.masks, earlier.scan)
        if not is_better_fixed(later.scan, earlier.scan):
            return match(first, second)
        matching = match(second, first)
    swapped = [
        MatchedPair(p.moving, p.fixed, np.linalg.inv(p.fixed_to_moving), p.agreement) for p in matching.pairs
    ]
    return replace(matching, pairs=tuple(swapped))


def _unusable(earlier: Spine, later: Spine) -> Iterator[Reason]:
    for when, spine in (("earlier", earlier), ("later", later)):
        if spine.status is Status.REJECTED:
            yield Reason("rejected", f"A user has rejected the {when} scan's result.")
        elif len(spine) < MIN_PAIRS:
            yield Reason(
                "too_few_vertebrae", f"Fewer than {MIN_PAIRS} vertebrae were found in the {when} scan."
            )


def _doubts_about_names(numbering: SharedNumbering, pairs: tuple[Pair, ...]) -> Iterator[Reason]:
    if numbering.conflict:
        text = (
            "The counts conflict: one vertebra is {} by the earlier scan, and {} by the later. "
            "The spine may be a variant."
        )
        yield Reason("counts_conflict", text.format(*numbering.conflict))
    elif any(pair.earlier_level != pair.later_level for pair in pairs):
        yield _NAMES_DIFFER


def _doubts_of_result(when: str, spine: Spine, paired: Collection[int]) -> Iterator[Reason]:
    """Those about the image or a paired body. One about the count changes no pair and no measure."""
    own = [
        doubt.text
        for doubt in spine.doubts
        if doubt.scope is not Scope.COUNT and (doubt.body is None or doubt.body in paired)
    ]
    if own:
        yield Reason(f"{when}_in_doubt", f"The {when} result needs a review. {' '.join(own)}")


def _pair(matched: MatchedPair, earlier: Examination, later: Examination) -> Pair:
    before, after = earlier.spine.vertebrae[matched.fixed], later.spine.vertebrae[matched.moving]
    later_to_earlier = np.linalg.inv(matched.fixed_to_moving).round(8) + 0.0
    heights = height_change(
        body_heights(earlier, matched.fixed, after, later_to_earlier),
        body_heights(later, matched.moving, before, matched.fixed_to_moving),
    )
    attenuation_change, attenuation_note = hu_change(before.measures, after.measures)
    return Pair(
        level=before.level if before.level == after.level else None,
        earlier_center=before.center,
        later_center=after.center,
        hu_change=attenuation_change,
        later_to_earlier=tuple(map(tuple, later_to_earlier.tolist())),
        earlier_level=before.level,
        later_level=after.level,
        earlier_id=before.id,
        later_id=after.id,
        hu_note=attenuation_note,
        agreement=None if matched.agreement is None else round(matched.agreement, 2),
        **vars(heights),
    )
