"""Choosing the networks for a model's modality."""

from spinemark.methods import Detector
from spinemark.model import Model
from spinemark.scan import Modality


def load(model: Model, threads: int) -> Detector:
    # Imported here because MR needs no SciPy, and importing it would take as long as the work.
    if model.modality is Modality.CT:
        from spinemark.methods.net.ct import CtDetector

        return CtDetector(model, threads)
    from spinemark.methods.net.mr import MrDetector

    return MrDetector(model, threads)
