"""Counting: from candidates to the best numbering, its rivals, and the signs of how sound it is."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from spinemark.anatomy import class_index
from spinemark.candidates import CERTAIN, Candidates
from spinemark.centerline import local_gaps_mm
from spinemark.numbering import prior
from spinemark.numbering.bodies import Bodies
from spinemark.numbering.chain import Chain, Link, numbering_probabilities
from spinemark.numbering.graph import Numbering, numberings
from spinemark.scan import Modality

LEAST_SPINE_SCORE = 7.0
"""A best path that scores less than one certain vertebra is no spine."""
SIGNS = ("chain", "presence", "weakest", "agreement", "length", "spacing")


@dataclass(frozen=True, eq=False)
class Count:
    bodies: Bodies
    ranking: tuple[tuple[Numbering, float], ...]
    """Numberings of these bodies with their probabilities, the best first."""
    probabilities: np.ndarray
    """Of each name in the best numbering, over all paths, before calibration."""
    stub_ribs: tuple[str, ...] = ()
    """The levels that a look at the scan showed to be transitional."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in self.ranking[0][0] if name)

    def sizes(self) -> np.ndarray:
        """Each gap as a share of the median adult's. A lone body counts as 1."""
        usual = [prior.gap_mm(*pair) for pair in itertools.pairwise(self.names)]
        return (
            np.linalg.norm(np.diff(self.bodies.centers_lps, axis=0), axis=1) / usual if usual else np.ones(1)
        )

    def signs(self) -> np.ndarray:
        """What calibration reads, (bodies, `SIGNS`). The higher each is, the sounder the name."""
        bodies, names = self.bodies, self.names
        chain = np.clip(self.probabilities, 1e-5, 1 - 1e-5)
        presence = np.minimum(bodies.presence, CERTAIN)
        agreement = bodies.level_evidence[np.arange(len(names)), [class_index(name) for name in names]]
        stretch = np.log(self.sizes())
        columns = (
            np.log(chain / (1 - chain)),
            presence,
            min(presence[1:-1], default=presence.min()),
            10 * np.maximum(agreement, -3).mean(),
            np.log(min(len(names), 12)),
            -10 * np.abs(stretch - np.median(stretch)).max(),
        )
        return np.stack(np.broadcast_arrays(*columns), axis=1)


def count(candidates: Candidates, modality: Modality) -> Count | None:
    """The spine among the candidates, or None if there is none."""
    if not len(candidates):
        return None
    if candidates.names is not None:
        path = [Link(index, name, 0) for index, name in enumerate(candidates.names)]
        confidence = 1 / (1 + np.exp(-candidates.presence))
        return Count(Bodies.along(candidates, path), ((candidates.names, 1.0),), confidence)

    chain = Chain(candidates, modality)
    path, score = chain.best_path()
    if score < LEAST_SPINE_SCORE:
        return None
    bodies = Bodies.along(candidates, path)
    centers, choices = bodies.centers_lps, [names for names in numberings(len(bodies)) if names[-1]]
    chances = numbering_probabilities(centers, bodies.level_evidence, choices, modality)
    ranking = tuple((choices[n], float(chances[n])) for n in np.argsort(-chances, kind="stable"))

    # Candidates that lie on one body share its name. Whether a body at the very end is there at all has no
    # bearing on the count, so a name's probability is given that it is.
    reach_mm = 0.4 * local_gaps_mm(centers)[:, None]
    on_body = np.linalg.norm(centers[:, None] - candidates.centers_lps, axis=2) < reach_mm
    by_name = {name: on_body @ shares for name, shares in chain.name_probabilities().items()}
    seen = np.flatnonzero(~bodies.inferred)
    shares = [by_name[str(ranking[0][0][n])][n] for n in seen] / sum(by_name.values(), np.zeros(len(bodies)))[
        seen
    ]
    probabilities = np.interp(np.arange(len(bodies)), seen, shares)
    return Count(bodies, ranking, probabilities)
