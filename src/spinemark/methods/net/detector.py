"""Choosing the networks for a model's modality."""

from spinemark.methods import Detector
from spinemark.methods.net.ct import CtDetector
from spinemark.methods.net.mr import MrDetector
from spinemark.model import Model
from spinemark.scan import Modality


def load(model: Model, threads: int) -> Detector:
    return (CtDetector if model.modality is Modality.CT else MrDetector)(model, threads)
