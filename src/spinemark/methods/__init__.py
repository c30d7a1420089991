"""The methods that find vertebral bodies, and the one protocol that they follow."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from spinemark.errors import UsageError

if TYPE_CHECKING:
    from spinemark.candidates import Candidates
    from spinemark.cases import Case
    from spinemark.model import Model
    from spinemark.scan import Scan


class Detector(Protocol):
    """A loaded model. It is built as `Detector(model, threads)`, and uses no more threads than that."""

    def detect(self, scan: Scan) -> Candidates: ...


def _report_nothing(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class FitOptions:
    """What a method's `fit(cases, options) -> Model` is told."""

    seed: int = 0
    effort: float = 1.0
    """How much work to do, as a share of what the shipped model took."""
    threads: int = 1
    start_from: Model | None = None
    """A model to fine-tune, for a method that can."""
    checkpoints: Path | None = None
    """A folder in which the method may keep its progress, and from which it resumes."""
    progress: Callable[[str, int, int], None] = field(default=_report_nothing, repr=False)
    """Called with a stage's name, the steps done and the steps in all."""
    repaint: Sequence[Case] = ()
    """CT that an MR network may repaint, to learn from as well."""


@dataclass(frozen=True)
class Method:
    """A registry line. Code is named as `module:object`, so that it loads only when it is used."""

    detector: str
    trainer: str
    shipped: dict[str, str]
    """The shipped model's file for each modality that the method works on."""
    trained_as: str | None = None
    """The method whose models it runs, if not its own."""
    chained: bool = True
    """The chain names its bodies. Only then can a calibration let it say `ok`."""

    def load(self, model: Model, threads: int) -> Detector:
        return pkgutil.resolve_name(f"{__name__}.{self.detector}")(model, threads)

    def fit(self, cases: Sequence[Case], options: FitOptions) -> Model:
        return pkgutil.resolve_name(f"{__name__}.{self.trainer}")(cases, options)


DEFAULT_METHOD = "net"
METHODS = {
    "net": Method("net.detector:load", "net.fitting:fit", {"CT": "net-ct.npz", "MR": "net-mr.npz"}),
    "forest": Method("forest.detector:ForestDetector", "forest.fitting:fit", {"CT": "forest.npz"}),
    "forest-paper": Method(
        "forest.detector:PaperDetector",
        "forest.fitting:fit",
        {"CT": "forest.npz"},
        trained_as="forest",
        chained=False,
    ),
    "regression": Method(
        "forest.regression.detector:RegressionDetector",
        "forest.regression.fitting:fit",
        {"CT": "regression.npz"},
        chained=False,
    ),
    "hog": Method("hog.detector:HogDetector", "hog.fitting:fit", {"MR": "hog.npz", "CT": "hog.npz"}),
}
OUTLINE = "outline"
TRAINABLE = {
    OUTLINE: Method(
        "net.outline:Outliner",
        "net.fitting:fit_outline",
        {"CT": "outline-ct.npz", "MR": "outline-mr.npz"},
        chained=False,
    )
}
"""Models that find no bodies, and serve every method."""


def available_cores() -> int:
    """The cores that this process may use, which under a job scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise UsageError(f"{name!r} is not a method. The methods are {', '.join(METHODS)}.")
    return METHODS[name]


def trainable_named(name: str) -> Method:
    return TRAINABLE.get(name) or method_named(name)
