"""Gaps between centres that are too tall for one disc.

A vertebra plana can look like a disc, and a block vertebra like one body. Either leaves neighbouring centres
about a third too far apart. That is too little for the chain to suspect a missed vertebra, and far more than
healthy spines vary. Either also keeps its own arch, so that arches then outnumber bodies. Only the MR network
finds arches, discs and the heights of bodies, so a gap in CT is judged by its length alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Body, Numbering, Observations
from spinemark.core.scan import Modality
from spinemark.core.spine import tags_of
from spinemark.numbering import prior
from spinemark.numbering.bodies import Bodies, centers_of, gaps_mm, median_around

_SUSPECT_LIMITS = ((1.13, 1.45), (1.08, 1.52))
"""Pairs of an excess and a span. One ordinary spine in fifty has a gap beyond both of a pair."""
_MIN_EXCESS_FOR_COUNTS = 1.12
"""In a gap of ordinary length, a spare arch or disc is a false detection. Necks have many."""
_HIDING_EXCESS, _HIDING_SPAN = 1.15, 1.53
"""One ordinary scan in 400 has a gap beyond both, where the spine leaves the slice."""
_SUSPECT_EXCESS_IN_CT = 1.27
"""In calibration views, over half of the gaps beyond it hid a vertebra, and one in 17 from 1.2 up to it."""
_LUMBOSACRAL_ALLOWANCE = 1.12
"""The gap from L5 to S1 varies by so much more than the others."""
_GAPS_AROUND = 3
_MIDDLE_REACH = 0.3
"""How far from a gap's middle a point lies within it, in lengths of the gap."""


@dataclass(frozen=True)
class Gap:
    """The distance between two neighbouring centres.

    It is judged in two ways, since beside a fracture the other gaps are short and the bodies are low.
    """

    excess: float
    """Its length over what its level and the gaps around it predict."""
    span: float
    """Its length in heights of its two bodies. It is NaN if either has no box."""
    discs: int
    """How many were detected in it. A collapsed body has one on each side."""
    spare_arches: int
    """How many arches belong to a body within it. Collapsed and fused vertebrae keep their own."""

    @property
    def may_hide_a_body(self) -> bool:
        is_suspect = any(self.excess >= excess and self.span >= span for excess, span in _SUSPECT_LIMITS)
        return is_suspect or self.hides_a_body

    @property
    def hides_a_body(self) -> bool:
        if self.excess >= _MIN_EXCESS_FOR_COUNTS and (self.spare_arches or self.discs > 1):
            return True
        return self.excess >= _HIDING_EXCESS and self.span >= _HIDING_SPAN


def has_arches_and_discs(observations: Observations) -> bool:
    """Whether these are the MR network's observations, for which the limits of `Gap` were set."""
    return (observations.method, observations.modality) == ("net", Modality.MR)


def gaps_of(bodies: Bodies, names: Numbering, observations: Observations) -> list[Gap]:
    """The gaps from head to foot, down to S1. The one below it varies too much to judge."""
    levels = [name for name in names if name and name != "S2"]
    bodies = bodies[: len(levels)]
    if len(bodies) < 3:
        return []
    shares, lengths_mm = prior.gap_shares(levels, centers_of(bodies)), gaps_mm(bodies)
    gaps = []
    for n, share in enumerate(shares):
        allowance = _LUMBOSACRAL_ALLOWANCE if levels[n + 1] == "S1" else 1
        height_mm = (_height_mm(bodies[n]) + _height_mm(bodies[n + 1])) / 2
        gaps.append(
            Gap(
                excess=share / median_around(shares, n, _GAPS_AROUND) / allowance,
                span=lengths_mm[n] / height_mm,
                discs=int(lie_between(bodies[n], bodies[n + 1], observations.discs).sum()),
                spare_arches=int(lie_between(bodies[n], bodies[n + 1], observations.arches).sum()),
            )
        )
    return gaps


def tall_gap_doubts(
    bodies: Bodies, names: Numbering, evident_names: Numbering, observations: Observations
) -> Iterator[Doubt]:
    """A doubt for each gap that may hide a vertebra. Only the networks' centres are precise enough for it.

    Args:
        bodies: The bodies, head to foot.
        names: Their present names, for the doubt's text.
        evident_names: Their names by the evidence alone. Gaps are judged by these, so that no renaming can
            explain one away.
        observations: For the arches and discs.
    """
    if observations.method != "net":
        return
    tags = tags_of(names)
    for n, gap in enumerate(gaps_of(bodies, evident_names, observations)):
        if has_arches_and_discs(observations):
            is_suspect = gap.may_hide_a_body
        else:
            # The atlas has no body, so its distance from C2 varies too much to judge.
            is_suspect = gap.excess >= _SUSPECT_EXCESS_IN_CT and evident_names[n] != "C1"
        if is_suspect:
            text = (
                f"{tags[n]} and {tags[n + 1]} lie too far apart for one disc: "
                "a collapsed or a fused vertebra may have been missed there."
            )
            yield Doubt("tall_gap", Scope.BODY, text, bodies[n + 1].id)


def lie_between(upper: Body, lower: Body, points_lps: ArrayLike) -> np.ndarray:
    """Which of the points (n, 3) lie on the way from one centre to the next, in the sagittal plane."""
    way = np.subtract(lower.center, upper.center)[1:]
    offsets = (np.reshape(points_lps, (-1, 3)) - upper.center)[:, 1:]
    along, across = np.array([way, (-way[1], way[0])]) @ offsets.T / max(way @ way, 1e-9)
    return (np.abs(along - 0.5) < _MIDDLE_REACH) & (np.abs(across) < _MIDDLE_REACH)


def _height_mm(body: Body) -> float:
    if body.corners is None or body.inferred:
        return np.nan
    return float(np.linalg.norm(np.subtract(body.corners[0], body.corners[3])))
