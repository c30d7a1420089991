import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinemark.core.scan import Scan
from spinemark.methods.hog.boxes import CENTER, POSTERIOR, SUPERIOR
from spinemark.methods.hog.parameters import Parameters
from spinemark.methods.hog.search import PartDetector, correlate, non_maximum_suppression, window_features
from spinemark.methods.hog.stack import SagittalStack
from spinemark.methods.hog.training.labelled_boxes import LabelledBoxes


@given(st.integers(0, 2**32 - 1))
def test_correlation_agrees_with_sliding_the_template(seed):
    rng = np.random.default_rng(seed)
    (rows, columns), spare = rng.integers(1, 5, 2), rng.integers(0, 4, 2)
    template, features = (
        rng.random((rows, columns, 31)),
        rng.random((rows + spare[0], columns + spare[1], 31)),
    )
    features[rng.random(features.shape[:2]) < 0.4] = 0  # As outside the image.
    expected = [(features[y : y + rows, x : x + columns] * template).sum() for y, x in np.ndindex(*spare + 1)]
    scores, negated = correlate(features, [template, -template])
    assert scores == pytest.approx(np.reshape(expected, spare + 1))
    assert negated == pytest.approx(-scores)


def test_suppression_keeps_the_best_of_each_place_within_and_across_slices():
    centers = [(0, 0, 0), (0, 3, 5), (8, 0, 2), (0, 0, 34), (45, 0, 0)]
    boxes, scores = np.array([[*center, 26, 0, 1] for center in centers], float), np.array([3, 2, 5, 4, 1])
    assert non_maximum_suppression(boxes, scores, 10).tolist() == [2, 3, 4]
    assert non_maximum_suppression(boxes, scores, 2).tolist() == [2, 3]


@pytest.mark.parametrize("part", Parameters().parts, ids=lambda part: part.name)
def test_the_sliding_window_scores_each_box_as_scoring_it_alone_does(trained, phantoms, part):
    detector, stack = PartDetector.from_model(trained, part), SagittalStack.from_scan(phantoms[0].scan)
    boxes, scores = detector.peaks(stack, detector.planes(stack)[::3])
    assert len(boxes) > 5
    assert detector.score(stack, boxes) == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize(("slices", "slice_mm", "fraction"), [(8, 4, 0.5), (8, 8, 1), (3, 4, 1)])
def test_any_two_neighbouring_slices_are_searched_at_every_scale_and_angle(
    trained, slices, slice_mm, fraction
):
    detector = PartDetector.from_model(trained, Parameters().body)
    stack = SagittalStack.from_scan(Scan(np.zeros((slices, 9, 9)), np.diag([slice_mm, 1, 1, 1]), "MR"))
    every, searched = detector.planes(stack), detector.interleaved_planes(stack)
    assert len(searched) == fraction * len(every)
    for left in stack.slice_positions_mm[1:]:
        pair = searched[np.isin(searched[:, 0], [left - slice_mm, left])]
        assert set(map(tuple, pair[:, 1:])) == set(map(tuple, every[:, 1:]))


def test_training_sees_the_features_that_are_scored(trained, held_out):
    detector, stack = (
        PartDetector.from_model(trained, Parameters().body),
        SagittalStack.from_scan(held_out.scan),
    )
    boxes = np.array([[*stack.axes @ center, 25, 0.2, 8 / 6] for center in held_out.labels.centers_lps])
    scores = (
        window_features(stack, detector.part, boxes, 8) @ detector.templates[2].ravel() + detector.biases[2]
    )
    assert detector.score(stack, boxes) == pytest.approx(scores, abs=1e-4)


def test_a_displaced_box_climbs_back_to_its_body_unless_no_step_is_allowed(trained, held_out):
    detector, stack = (
        PartDetector.from_model(trained, Parameters().body),
        SagittalStack.from_scan(held_out.scan),
    )
    true = LabelledBoxes.from_labels(held_out.labels, stack.axes, Parameters()).boxes[:4]
    displaced = true.copy()
    displaced[:, [POSTERIOR, SUPERIOR]] += 3, -4

    climbed, scores = detector.hill_climb(stack, displaced)

    assert np.abs(climbed - true)[:, [POSTERIOR, SUPERIOR]].max() < 2
    assert (scores > detector.score(stack, displaced)).all()
    assert detector.hill_climb(stack, displaced, max_steps=0)[0][:, CENTER][:, 1:] == pytest.approx(
        displaced[:, 1:3]
    )
