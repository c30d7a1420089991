from dataclasses import replace

import numpy as np
import pytest

from spinemark import Locator
from spinemark.cases.phantom import mr_phantom
from spinemark.errors import ModelError
from spinemark.labels import LabelledVertebra, Labels
from spinemark.numbering.count import count
from spinemark.training.calibration import Trial, calibrate, fit
from tests.support.candidates import candidates_like, numbered, run_of


def trial(presence, right):
    """The chain is sure of its count either way: only the detection's strength gives an error away."""
    candidates = replace(candidates_like(run_of("T11", "L4")), presence=np.full(6, presence))
    truth = run_of("T11", "L4") if right else run_of("T12", "L5")
    labels = Labels(tuple(map(LabelledVertebra, truth, candidates.centers_lps)))
    return Trial("p", "made", numbered(candidates), count(candidates, "CT"), labels)


def test_calibration_learns_the_sign_that_gives_errors_away():
    sound, unsound = trial(8.0, True), trial(4.0, False)
    assert unsound.counted.probabilities.min() > 0.95
    calibration = fit([sound] * 40 + [unsound] * 10)
    assert sound.judged(calibration)[0].status == "ok"
    assert unsound.judged(calibration)[0].status == "review"


def test_errors_that_nothing_gives_away_leave_no_scan_ok():
    sound = trial(8.0, True)
    assert sound.judged(fit([sound] * 30 + [trial(8.0, False)] * 3))[0].status == "review"


def test_calibrating_a_model_needs_several_patients():
    cases = [replace(mr_phantom(seed, slices=3), patient=str(seed)) for seed in range(2)]
    model = replace(Locator().model_for(cases[0].scan.modality), calibration=None)
    assert calibrate(model, cases, effort=0.02).calibration["threshold"] >= 0.95
    with pytest.raises(ModelError, match="patients"):
        calibrate(model, cases[:1])
