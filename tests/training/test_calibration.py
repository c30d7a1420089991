from dataclasses import replace

import numpy as np
import pytest

from spinemark import Locator
from spinemark.cases.phantom import mr_phantom
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.errors import ModelError
from spinemark.training.calibration import Trial, calibrate, fit
from tests.support.candidates import candidates_like, numbered, run_of


def trial(presence, right):
    """The chain is confident of its numbering either way: only the detection's strength reveals an error."""
    candidates = replace(candidates_like(run_of("T11", "L4")), presence=np.full(6, presence))
    truth = run_of("T11", "L4") if right else run_of("T12", "L5")
    labels = Labels(tuple(map(LabelledVertebra, truth, candidates.centers_lps)))
    return Trial("p", False, numbered(candidates).observations, labels)


def test_calibration_learns_the_feature_that_predicts_errors():
    correct, shifted = trial(8.0, True), trial(4.0, False)
    assert min(vertebra.probability for vertebra in shifted.resolve_and_score(None)[0]) > 0.95
    calibration = fit([correct] * 40 + [shifted] * 10)
    assert correct.resolve_and_score(calibration)[0].status == "ok"
    assert shifted.resolve_and_score(calibration)[0].status == "review"


def test_errors_that_no_feature_predicts_leave_no_scan_ok():
    correct = trial(8.0, True)
    assert correct.resolve_and_score(fit([correct] * 30 + [trial(8.0, False)] * 3))[0].status == "review"


def test_three_patients_are_too_few_at_any_effort():
    cases = [mr_phantom(seed, slices=1) for seed in range(3)]
    with pytest.raises(ModelError, match=r"too few patients.*not 3"):
        calibrate(Locator().model_for(cases[0].scan.modality), cases, effort=0.02)
