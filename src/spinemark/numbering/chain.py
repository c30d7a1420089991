"""The chain model, solved exactly: which candidates form the spine, and how likely each name is.

It is a hidden Markov model. A path takes candidates head to foot, each in a state of `graph`, at one patient
size. Its score adds each candidate's presence and level evidence, and each step's log prior and the fit of
its length and direction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from spinemark.core.observations import Numbering
from spinemark.numbering import prior
from spinemark.numbering.graph import Graph, graph

MAX_MISSED = 2
"""How many undetected vertebrae in a row one step may skip."""
MAX_STEP_MM = 125.0
"""Three lumbar gaps of a tall patient, which is a step past two missed bodies."""
_MIN_STEP_MM = 7.0
"""Candidates that lie nearer together are two detections of one body."""
_MIN_EVIDENCE = -50


@dataclass(frozen=True)
class Link:
    """A candidate on a path."""

    candidate: int
    """Its index."""
    name: str
    missed_above: int
    """How many vertebrae the path skips to reach it."""


class Chain:
    """All the paths through some candidates. Its arrays of scores are (candidates, sizes, states).

    Args:
        centers_lps: The centres (n, 3), head to foot, with the patient's roll and size taken out.
        presence: The log odds (n,) that each is a vertebra.
        level_evidence: The log-likelihood (n, 26) of each regular level.
        pair_cost: The method's own cost (n, n) of each candidate following each other.
        variant_log_prior: Of one vertebra more or less in a region.
    """

    def __init__(
        self,
        centers_lps: np.ndarray,
        presence: np.ndarray,
        level_evidence: np.ndarray,
        pair_cost: np.ndarray,
        variant_log_prior: float,
    ) -> None:
        self._graph = states = graph(variant_log_prior, MAX_MISSED)
        unary = presence[:, None] + normalized_evidence(level_evidence)[:, states.classes]
        is_named = states.names.astype(bool)
        self._unary = np.where(is_named, unary, -np.inf)[:, None]
        self._start = prior.SIZE_LOG_PRIOR[:, None] + states.start_log_prior
        # For each candidate: those that can precede it, and the scores (those, sizes, steps) of doing so.
        self._predecessors: list[tuple[np.ndarray, np.ndarray]] = []
        for index, center in enumerate(centers_lps):
            steps_lps = center - centers_lps[:index]
            lengths_mm = np.linalg.norm(steps_lps, axis=1)
            above = np.flatnonzero((lengths_mm > _MIN_STEP_MM) & (lengths_mm < MAX_STEP_MM))
            fits = prior.step_log_likelihood(steps_lps[above], states.gaps_mm, states.slopes_degrees)
            self._predecessors.append((above, states.log_priors + fits - pair_cost[above, index, None, None]))

    def best_path(self) -> tuple[list[Link], float]:
        """The best path, head to foot, and its score, by Viterbi's algorithm."""
        states, best = self._graph, self._forward(np.maximum)
        finished = best + states.end_log_prior
        index, size, state = np.unravel_index(finished.argmax(), finished.shape)
        path: list[Link] = []
        while True:  # Trace back from the last candidate, until starting afresh beats every arrival.
            above, step_scores = self._predecessors[index]
            steps_in = np.flatnonzero(states.ends == state)
            arrivals = (best[above, size][:, states.starts] + step_scores[:, size])[:, steps_in]
            if not arrivals.size or arrivals.max() <= self._start[size, state]:
                return [Link(int(index), states.names[state], 0), *path], float(finished.max())
            predecessor, step = np.unravel_index(arrivals.argmax(), arrivals.shape)
            path.insert(0, Link(int(index), states.names[state], int(states.missed[steps_in[step]])))
            index, state = above[predecessor], states.starts[steps_in[step]]

    @cached_property
    def name_probabilities(self) -> dict[str, np.ndarray]:
        """For each name, the probability (candidates,) that a candidate has it, by forward-backward."""
        states, forward = self._graph, self._forward(np.logaddexp)
        backward = np.zeros_like(forward) + states.end_log_prior
        for index in range(len(forward) - 1, 0, -1):
            above, step_scores = self._predecessors[index]
            onward = step_scores + (backward[index] + self._unary[index])[:, states.ends]
            by_state = _combine_by_state(np.logaddexp, onward, states.starts, states)
            backward[above] = np.logaddexp(backward[above], by_state)
        total = np.logaddexp.reduce(forward + states.end_log_prior, axis=None)
        of_states = np.exp(forward + backward - total).sum(axis=1)
        return {name: of_states[:, states.names == name].sum(axis=1) for name in states.names if name}

    def _forward(self, combine: np.ufunc) -> np.ndarray:
        """The score of the paths that end at each candidate: their maximum or their log sum, by `combine`."""
        states = self._graph
        forward = self._unary + self._start
        for index, (above, step_scores) in enumerate(self._predecessors):
            if len(above):
                by_step = combine.reduce(forward[above][..., states.starts] + step_scores)
                by_state = _combine_by_state(combine, by_step, states.ends, states)
                forward[index] = self._unary[index] + combine(self._start, by_state)
        return forward


def numbering_probabilities(
    centers_lps: np.ndarray,
    level_evidence: np.ndarray,
    choices: Sequence[Numbering],
    variant_log_prior: float,
    trust: float = 1.0,
) -> np.ndarray:
    """The probability of each of some numberings, given that exactly these bodies are the spine.

    Args:
        centers_lps: As for `Chain`.
        level_evidence: As for `Chain`.
        choices: The numberings, each with a name for every body.
        variant_log_prior: As for `Chain`.
        trust: The weight, from 0 to 1, of what the scan shows against the prior on variants.

    Returns:
        Probabilities (choices,) that sum to 1.
    """
    states = graph(variant_log_prior, 0)
    evidence = trust * normalized_evidence(level_evidence)[:, states.classes]
    fits = prior.step_log_likelihood(np.diff(centers_lps, axis=0), states.gaps_mm, states.slopes_degrees)
    # (bodies, choices, states): under each choice, a body can only be in the states that have its name.
    has_name = np.array(choices, object).T[..., None] == states.names
    unary = np.where(has_name, evidence[:, None], -np.inf)
    forward = unary[0, :, None] + prior.SIZE_LOG_PRIOR[:, None] + states.start_log_prior
    for of_body, fit in zip(unary[1:], fits, strict=True):
        by_step = forward[..., states.starts] + states.log_priors + trust * fit
        forward = of_body[:, None] + _combine_by_state(np.logaddexp, by_step, states.ends, states)
    return scipy.special.softmax(np.logaddexp.reduce(forward + states.end_log_prior, axis=(1, 2)))


def normalized_evidence(level_evidence: np.ndarray) -> np.ndarray:
    """Level evidence (..., 26) with each body's best level at 0, and no level quite impossible."""
    return np.maximum(level_evidence - level_evidence.max(axis=-1, keepdims=True), _MIN_EVIDENCE)


def _combine_by_state(
    combine: np.ufunc, scores: np.ndarray, state_of_step: np.ndarray, states: Graph
) -> np.ndarray:
    """Reduce scores (..., steps) to (..., states). A state without any step gets minus infinity."""
    order = np.argsort(state_of_step, kind="stable")
    reached, first_steps = np.unique(state_of_step[order], return_index=True)
    combined = np.full((*scores.shape[:-1], len(states.names)), -np.inf)
    combined[..., reached] = combine.reduceat(scores[..., order], first_steps, axis=-1)
    return combined
