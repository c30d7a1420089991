from dataclasses import replace

import numpy as np
import pytest

from spinemark import Locator
from spinemark.cases.phantom import ct_phantom, mr_phantom
from spinemark.errors import ModelError
from spinemark.metrics import score
from spinemark.networks.roles import FitOptions
from spinemark.networks.runtime import Network

torch = pytest.importorskip("torch", reason="needs the train extra")

from spinemark.methods.net import layout  # noqa: E402
from spinemark.methods.net.training import fitting, mr_pool  # noqa: E402
from spinemark.networks.model_file import Model  # noqa: E402
from spinemark.networks.training import trainer  # noqa: E402

SMALL = replace(fitting.SLICE, steps=4, batch_size=2)


@pytest.fixture(scope="module")
def cases():
    return {"CT": ct_phantom(first="T11", spacing_mm=3, width_mm=200), "MR": mr_phantom(slices=5)}


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_fine_tuning_starts_from_the_shipped_weights_and_drops_their_calibration(
    cases, modality, monkeypatch
):
    stages = [replace(stage, batch_size=2) for stage in fitting.STAGES[modality]]
    monkeypatch.setitem(fitting.STAGES, modality, stages)
    case, shipped = cases[modality], Locator().model_for(cases[modality].scan.modality)
    tuned = fitting.fit([case], FitOptions(effort=1e-6, start_from=shipped))
    assert all(not np.array_equal(tuned.arrays[name], shipped.arrays[name]) for name in shipped.arrays)
    spine = Locator(model=tuned, segment=False).locate(case.scan)
    assert np.mean([vertebra.identified for vertebra in score(spine, case.labels).vertebrae]) > 0.7
    assert spine.status == "review"


def test_an_interrupted_run_resumes_to_the_same_weights(cases, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_STEPS_PER_CHECKPOINT", 1)
    monkeypatch.setattr(mr_pool, "_DISEASED_FRACTION", 0)  # The pool of simulations is not checkpointed.
    steps = []

    def stop_once(stage, done, total):
        steps.append(done)
        if steps == [1, 2]:
            raise KeyboardInterrupt

    options = FitOptions(checkpoints=tmp_path, progress=stop_once)
    with pytest.raises(KeyboardInterrupt):
        trainer.train(SMALL, [cases["MR"]], options)
    resumed, uninterrupted = (trainer.train(SMALL, [cases["MR"]], each) for each in (options, FitOptions()))
    assert steps == [1, 2, 3, 4]
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict())


def test_the_exported_network_computes_what_the_trained_one_does(cases):
    network = trainer.train(SMALL, [cases["MR"]], FitOptions())
    exported = Network(Model("net", "MR", {"slice": trainer.export(SMALL, network)}), "slice", 1)
    slices = torch.rand(1, 3, 96, 112)
    assert exported(slices.numpy())[0] == pytest.approx(network(slices)[0].detach().numpy(), abs=1e-3)


def test_neighbouring_cells_of_a_tube_sample_point_at_the_same_centre(cases):
    sampler, rng, disagreements = fitting.TUBE.sampler([cases["CT"]]), np.random.default_rng(0), []
    for _ in range(6):
        sample = sampler(rng)
        cells = np.flatnonzero(sample["offset_weight"][0] & (sample["body"] > 0))
        votes = (
            layout.TUBE_SPACING_MM * layout.TUBE_STRIDE * cells
            + layout.OFFSET_UNIT_MM * sample["offset"][0, cells]
        )
        disagreements += np.abs(np.diff(votes))[np.diff(cells) == 1].tolist()
    assert np.median(disagreements) < 0.5


def test_two_modalities_cannot_train_together(cases):
    with pytest.raises(ModelError, match="one modality"):
        fitting.fit(list(cases.values()), FitOptions())
