"""The checks of a numbering, each of which yields its doubts. Those of the landmarks are in `landmarks`."""

from collections.abc import Iterator, Sequence

import numpy as np

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Body, Numbering
from spinemark.core.spine import tags_of
from spinemark.geometry.matching import nearest
from spinemark.numbering import prior
from spinemark.numbering.bodies import Bodies, centers_of, gaps_mm, median_around
from spinemark.numbering.graph import numberings, variants_in
from spinemark.numbering.naming import NumberedBodies

NO_SPINE = Doubt("no_spine", Scope.BODY, "No spine was found in this scan.")
NO_SACRUM = Doubt(
    "no_sacrum",
    Scope.COUNT,
    "The sacrum was not found, so there is nothing to count from: the vertebrae are left unnamed.",
)
NAMES_WITHDRAWN = Doubt(
    "names_withdrawn",
    Scope.COUNT,
    "The names that a user gave no longer fit the vertebral bodies. Name one again.",
)

_ADULT_SIZE_RANGE = (0.72, 1.4)
"""Relative to the median adult. Beyond it lie young children, and wrong voxel sizes."""
_EVEN_GAP_RANGE = (0.55, 1.6)
"""Relative to the gaps beside it. A fracture leaves more than the first, and a missed body gives 2."""
_FAINT_PRESENCE = 3.0
_CONFIDENT_PRESENCE = 6.0
_MIN_SECOND_SPINE_BODIES = 3
_DUPLICATE_MM = 14.0
"""Less than any two bodies lie apart: a candidate this near to a selected body is that body, found twice."""


def odd_size(numbered: NumberedBodies, has_landmark: bool) -> Iterator[Doubt]:
    """The spine is far from an adult's size. Names that are only a guess are no evidence of that."""
    size = _size_if_odd(numbered.names, numbered.bodies)
    if size is not None and (has_landmark or _is_odd_under_any_names(numbered.bodies)):
        text = f"The spine is {size:.0%} of an adult's size, so it may be a child's. Check the voxel size."
        yield Doubt("odd_size", Scope.SCAN, text)


def names_misfit(numbered: NumberedBodies) -> Iterator[Doubt]:
    """A user's edits make the spine far from an adult's size."""
    if (size := _size_if_odd(numbered.names, numbered.bodies)) is not None:
        text = f"With these names the spine would be {size:.0%} of an adult's size: some bodies may be false."
        yield Doubt("names_misfit", Scope.BODY, text)


def variant(numbered: NumberedBodies) -> Iterator[Doubt]:
    """A region has an unusual number of vertebrae."""
    if variants := variants_in(numbered.names):
        text = (
            f"The landmarks above and below disagree with a regular spine: there seem to be "
            f"{' and '.join(variants)} vertebrae. Radiologists name such a spine differently, so check the "
            "other numberings."
        )
        yield Doubt("variant", Scope.COUNT, text)


def unsure(numbered: NumberedBodies) -> Iterator[Doubt]:
    """Some name is not likely enough. There must be at least one name."""
    if numbered.is_certain:
        return
    named = [n for n, name in enumerate(numbered.names) if name]
    weakest = min(named, key=lambda n: numbered.probabilities[n])
    name, probability = numbered.names[weakest], numbered.probabilities[weakest]
    percent = min(int(100 * probability), 99)
    text = f"The vertebrae are too unclear to be sure of the numbering ({name} is {percent}% sure)."
    # An alternative is worth mentioning if it has a fair part of the probability that this name lacks.
    if numbered.alternatives and numbered.alternatives[0].probability > (1 - probability) / 4:
        alternative = numbered.alternatives[0].levels
        if variants := variants_in(alternative):
            text = f"The landmarks may disagree: there could be {' and '.join(variants)} vertebrae."
        elif alternative[weakest] != name:
            text = f"The numbering is not certain: {name} ({percent}% sure) could be {alternative[weakest]}."
    yield Doubt("unsure", Scope.COUNT, text)


def inferred(numbered: NumberedBodies) -> Iterator[Doubt]:
    """A body was not detected."""
    for body, tag in zip(numbered.bodies, tags_of(numbered.names), strict=True):
        if body.inferred:
            text = f"{tag} was not detected; its position is interpolated."
            yield Doubt("inferred", Scope.BODY, text, body.id)


def faint(numbered: NumberedBodies, is_whole: np.ndarray) -> Iterator[Doubt]:
    """A whole body was barely detected. In an uncertain numbering, this is the part that no name settles."""
    for body, tag, whole in zip(numbered.bodies, tags_of(numbered.names), is_whole, strict=True):
        if whole and body.presence < _FAINT_PRESENCE:
            text = f"{tag} is seen only faintly, and may not be a vertebra."
            yield Doubt("faint", Scope.BODY, text, body.id)


def uneven(numbered: NumberedBodies) -> Iterator[Doubt]:
    """Two neighbours lie much nearer or further apart than those beside them."""
    tags, gaps = tags_of(numbered.names), gaps_mm(numbered.bodies)
    if len(gaps) < 2:
        return
    for n, gap_mm in enumerate(gaps):
        usual_mm = median_around(gaps, n, 2)
        if not _EVEN_GAP_RANGE[0] < gap_mm / usual_mm < _EVEN_GAP_RANGE[1]:
            text = (
                f"{tags[n]} and {tags[n + 1]} lie {gap_mm:.0f} mm apart, and their neighbours "
                f"{usual_mm:.0f} mm: a vertebral body may be missing or false."
            )
            yield Doubt("uneven", Scope.BODY, text, numbered.bodies[n + 1].id)


def second_spine(candidates: Sequence[Body], known: Sequence[Body]) -> Iterator[Doubt]:
    """Several confident candidates lie away from the `known` bodies: those selected, or added since."""
    known_centers = centers_of(known)
    left_out = sum(
        body.presence >= _CONFIDENT_PRESENCE and nearest(body.center, known_centers)[1] > _DUPLICATE_MM
        for body in candidates
    )
    if left_out >= _MIN_SECOND_SPINE_BODIES:
        text = f"{left_out} more vertebrae in view are left out: a second spine, or more of this one."
        yield Doubt("second_spine", Scope.BODY, text)


def _is_odd_under_any_names(bodies: Bodies) -> bool:
    return all(_size_if_odd(names, bodies) is not None for names in numberings(len(bodies)))


def _size_if_odd(names: Numbering, bodies: Bodies) -> float | None:
    """The spine's size relative to the median adult's, if it is outside the adult range."""
    levels = [name for name in names if name]
    size = float(np.median(prior.gap_shares(levels, centers_of(bodies[: len(levels)]))))
    return None if _ADULT_SIZE_RANGE[0] <= size <= _ADULT_SIZE_RANGE[1] else size
