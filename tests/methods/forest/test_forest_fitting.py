from dataclasses import replace

import numpy as np
import pytest

from spinemark import Locator
from spinemark.cases.phantom import ct_phantom
from spinemark.core.labels import Labels
from spinemark.core.scan import Scan
from spinemark.errors import ModelError, UsageError
from spinemark.methods.forest.detector import ForestDetector
from spinemark.methods.forest.parameters import CLASSES, FORESTS
from spinemark.methods.forest.training import fitting
from spinemark.methods.forest.training.balance import level_weights
from spinemark.methods.forest.training.classification import ClassificationLearner
from spinemark.methods.forest.training.dense_labels import hard_labels
from spinemark.methods.forest.training.sampling import TrainingVolume
from spinemark.methods.forest.trees import Forest
from spinemark.metrics import score
from spinemark.networks.roles import FitOptions


@pytest.fixture(scope="module")
def case():
    return ct_phantom(first="L2", last="L5", spacing_mm=3, width_mm=120)


@pytest.fixture(scope="module")
def training(case):
    steps = []
    return fitting.fit([case], FitOptions(effort=0.01, progress=lambda *step: steps.append(step))), steps


def test_a_forest_trained_on_one_scan_is_saved_loaded_and_names_it(case, training, tmp_path):
    training[0].save(tmp_path / "mine.npz")
    for method in ("forest", "forest-paper"):
        assert score(
            Locator(method, tmp_path / "mine.npz", segment=False).locate(case.scan), case.labels
        ).wholly_right


def test_progress_counts_every_stage_to_its_end(training):
    for stage in ("Growing trees", "Learning κ"):
        steps = [(done, total) for name, done, total in training[1] if name == stage]
        assert steps == [(n + 1, len(steps)) for n in range(steps[-1][1])]


def test_training_is_reproducible_on_any_number_of_threads_with_unusual_labels(case):
    extra = [replace(v, level=name) for v, name in zip(case.labels.vertebrae, ("T13", "L1"), strict=False)]
    empty = case.scan.with_voxels(np.zeros((9, 9, 9)))
    cases = [
        replace(case, labels=Labels(tuple(extra), complete=False)),
        replace(case, patient="no spine", scan=empty, labels=Labels(())),
        replace(case, patient="nothing known", labels=Labels((), complete=False)),
    ]
    one, three = (fitting.fit(cases, FitOptions(seed=5, effort=1e-4, threads=n)) for n in (1, 3))
    assert one.settings == three.settings
    for name, array in one.arrays.items():
        np.testing.assert_array_equal(array, three.arrays[name])


def test_kappa_comes_from_trees_that_never_saw_the_patient(case, training, monkeypatch):
    cases = [replace(case, patient=patient) for patient in "abcdefgab"]
    tree, trained_on, held_out = Forest.from_model(training[0], "levels").trees[0], {}, []

    def grow_batch(learners, cases, shares, *_):
        trees = [replace(tree) for _ in learners]
        trained_on.update(dict.fromkeys(trees, frozenset(cases[n].patient for n in np.flatnonzero(shares))))
        return trees

    monkeypatch.setattr(fitting, "grow_batch", grow_batch)
    monkeypatch.setattr(fitting, "cross_validate_kappa", lambda cases, forests, *_: held_out.extend(forests))
    fitting.fit(cases, FitOptions())
    for each, forest in zip(cases, held_out, strict=True):
        assert len(forest.trees) == 4
        assert all(each.patient not in trained_on[tree] for tree in forest.trees)


def test_no_point_is_drawn_beyond_incomplete_labels(case):
    labels = Labels(case.labels.vertebrae[2:], complete=False)
    volume = TrainingVolume(replace(case, labels=labels), margin=1)
    points = volume.grid.to_lps(
        ClassificationLearner(FORESTS["levels"], np.ones(26)).sample_voxels(
            volume, 2000, np.random.default_rng(0)
        )
    )
    assert len(points) == 2000
    assert np.linalg.norm(points - case.labels.centers_lps[1], axis=1).min() > 12


def test_each_level_gets_the_same_share_of_the_points_however_many_scans_show_it(case):
    upper_half = replace(case, labels=Labels(case.labels.vertebrae[:2]))
    cases = [case, upper_half, upper_half]
    summary = fitting.check_cases(cases, FitOptions())
    learner = ClassificationLearner(FORESTS["levels"], summary.level_weights)
    points_by_level = np.zeros(CLASSES)
    for each, weight in zip(cases, summary.case_weights, strict=True):
        volume = TrainingVolume(each, margin=1)
        voxels = learner.sample_voxels(volume, round(1000 * weight), np.random.default_rng(0))
        classes = hard_labels(volume.grid.to_lps(voxels), each.labels, FORESTS["levels"])
        points_by_level += np.bincount(classes, minlength=CLASSES)
    points = points_by_level[case.labels.classes]
    # Unbalanced, the upper two would get three quarters.
    assert points[:2].sum() / points.sum() == pytest.approx(0.5, abs=0.05)


def test_a_level_of_one_patient_does_not_take_over_training():
    weights = level_weights([np.array([3, 4])] * 50 + [np.array([25])])
    assert weights[[3, 4, 25]].tolist() == pytest.approx([1, 1, 3])


def test_effort_scales_the_work_but_not_the_memory():
    paper = FORESTS["levels"]
    assert fitting.scale_to_effort(paper, 1, 500) == paper
    for effort in (0.1, 3):
        scaled = fitting.scale_to_effort(paper, effort, 500)
        assert scaled.trees * scaled.tree_points == pytest.approx(effort * 20 * paper.tree_points, rel=1e-3)
        assert scaled.tree_points <= paper.tree_points


def test_what_cannot_be_trained_is_refused(case, training):
    with pytest.raises(UsageError, match="cannot start from"):
        fitting.fit([case], FitOptions(start_from=training[0]))
    with pytest.raises(ModelError, match="at least one scan"):
        fitting.fit([replace(case, labels=Labels(()))], FitOptions())
    with pytest.raises(ModelError, match="lies in its scan"):
        fitting.fit([replace(case, labels=case.labels.moved(lambda point: point + 1000))], FitOptions())
    with pytest.raises(ModelError, match="is MR"):
        fitting.fit([replace(case, scan=Scan(case.scan.voxels, case.scan.voxel_to_lps, "MR"))], FitOptions())


@pytest.mark.parametrize("name", ["pool", "tests", "thresholds", "leaf_sizes", "levels", "shares"])
def test_a_model_whose_arrays_are_inconsistent_is_refused(training, name):
    model, key = training[0], f"levels.0.{name}"
    with pytest.raises(ModelError, match="damaged"):
        ForestDetector(replace(model, arrays={**model.arrays, key: model.arrays[key][:2]}), 1)
