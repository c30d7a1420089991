"""The model for each role: the user's own where there is one, or else the shipped one."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from spinemark.core.arguments import as_tuple
from spinemark.core.observations import ModelRecord
from spinemark.core.scan import Modality
from spinemark.core.spine import Spine
from spinemark.errors import ModelError, ScanError, UsageError
from spinemark.methods import DEFAULT_METHOD, method_named, trainable_named
from spinemark.networks.model_file import SHIPPED, Model
from spinemark.networks.roles import MEASURING_MODELS, Role
from spinemark.networks.runtime import available_cores

ModelSource = Model | str | PathLike[str]
ModelSources = ModelSource | Iterable[ModelSource] | None


class ModelSet:
    """One model for each role and modality. Each is loaded once, when a scan first needs it.

    Args:
        method: The detection method. By default that of the user's own detector, or `net`.
        own: The user's own models. Each stands in for the shipped one of its role and modality.
        threads: The most threads that a model may use. By default, all cores.

    Raises:
        ModelError: One of the files cannot be loaded.
        UsageError: The method is unknown, a detector is for another method, or two models are for one place.
    """

    def __init__(
        self, method: str | None = None, own: ModelSources = None, threads: int | None = None
    ) -> None:
        own_models = load_models(own)
        detectors = [model for model in own_models if trainable_named(model.method).role is Role.DETECTOR]
        self.method = method or (detectors[0].method if detectors else DEFAULT_METHOD)
        self.threads = threads or available_cores()
        detector_kind = method_named(self.method)
        for detector in detectors:
            if detector.method != (detector_kind.trained_as or self.method):
                raise UsageError(f"That model is for the method {detector.method}, not {self.method}.")

        self._kinds = {Role.DETECTOR: detector_kind} | {kind.role: kind for kind in MEASURING_MODELS.values()}
        self._own: dict[str, Model] = {}
        """By the name of the shipped file that each replaces, wherever that one would run."""
        for model in own_models:
            replaced = trainable_named(model.method).shipped[model.modality]
            if self._own.setdefault(replaced, model).digest != model.digest:
                raise UsageError(f"Two {model.method} models for {model.modality} were given. Give one.")
        self._has_own_detector = bool(detectors)
        self._models = dict(self._own)
        self._runners: dict[str, Any] = {}

    @property
    def modalities(self) -> list[Modality]:
        """Those that the detector works on. A user's own is never mixed with a shipped one."""
        files = self._kinds[Role.DETECTOR].shipped
        return [
            Modality(name) for name, file in files.items() if file in self._own or not self._has_own_detector
        ]

    def model(self, role: Role, modality: Modality) -> Model:
        """The model for a role. Raises `ScanError` for a modality that the detector does not work on."""
        if role is Role.DETECTOR and modality not in self.modalities:
            supported = " and ".join(self.modalities)
            raise ScanError(f"This is {modality}, but the {self.method} model works on {supported} only.")
        file = self._kinds[role].shipped[modality]
        if file not in self._models:
            self._models[file] = _load_shipped(file)
        return self._models[file]

    def runner(self, role: Role, modality: Modality) -> Any:
        """The object that runs the model for a role: a `Detector`, an `Outliner` and so on."""
        model, kind = self.model(role, modality), self._kinds[role]
        file = kind.shipped[modality]
        if file not in self._runners:
            self._runners[file] = kind.load(model, self.threads)
        return self._runners[file]

    def record(self, role: Role, modality: Modality) -> ModelRecord:
        """What a result is to remember of the model for a role."""
        model = self.model(role, modality)
        is_own = self._kinds[role].shipped[modality] in self._own
        return ModelRecord(model.digest, str(model.path or "") if is_own else None)

    def digests(self, modality: Modality) -> dict[str, str]:
        """The digest of the model for each role."""
        return {role.value: self.model(role, modality).digest for role in self._kinds}


def load_models(sources: ModelSources) -> list[Model]:
    """The models that one source or several name. Raises `ModelError` for a file that cannot be loaded."""
    listed = as_tuple(sources or ())
    return [source if isinstance(source, Model) else Model.load(Path(source)) for source in listed]


def models_recorded_by(spine: Spine, role: Role, at_hand: ModelSet | None = None) -> ModelSet:
    """A set that has the model with which a result was measured in one role.

    A shipped model is followed by its successor in a later release. A user's own is never replaced.

    Args:
        spine: The result.
        role: Any but the detector's, whose work is never done again for a result.
        at_hand: Models that are loaded already, or that the user has given for this call.

    Raises:
        ModelError: The user's own model is neither at hand nor where it was.
    """
    recorded = spine.observations.models.get(role)
    if at_hand:
        offered = at_hand.record(role, spine.modality)
        if (
            recorded is None
            or recorded.digest == offered.digest
            or (recorded.path, offered.path) == (None, None)
        ):
            return at_hand
    if recorded is None or recorded.path is None:
        return _shipped_models()
    if Path(recorded.path).is_file():
        model = Model.load(Path(recorded.path))
        if model.digest == recorded.digest:
            return ModelSet(own=model, threads=at_hand.threads if at_hand else None)
    raise ModelError(
        f"This result was measured with your own {role} model, {recorded.path or recorded.digest}, "
        "which has gone or has changed. Give it with --model."
    )


@lru_cache(maxsize=16)
def _load_shipped(file: str) -> Model:
    """Once for a process, since a program may call `locate` or `run_batch` many times."""
    return Model.load(SHIPPED / file)


@lru_cache(maxsize=1)
def _shipped_models() -> ModelSet:
    return ModelSet()
