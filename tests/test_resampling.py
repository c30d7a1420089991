import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from spinemark.core.scan import Grid, Scan
from spinemark.errors import ScanError
from spinemark.geometry import resampling
from spinemark.geometry.resampling import around, coarsened, oriented, rescaled, sample, upright

SLOPE = np.array([3.0, -2.0, 1.0])


def ramp(seed, oblique=True):
    """A scan on a random grid whose value is a linear function of the patient's coordinates."""
    rng = np.random.default_rng(seed)
    axes = Rotation.random(None, rng).as_matrix() if oblique else np.eye(3)[rng.permutation(3)]
    affine = np.eye(4)
    affine[:3, :3] = axes * rng.uniform(0.7, 2.5, 3) * rng.choice([-1, 1], 3)
    affine[:3, 3] = rng.uniform(-20, 20, 3)
    grid = Grid((30, 34, 38), affine)
    voxels = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) @ SLOPE
    return Scan(np.asarray(voxels, order=rng.choice(["C", "F"])), affine, "CT")


@given(st.integers(0, 999), st.booleans())
def test_every_change_of_grid_leaves_the_anatomy_in_place(seed, oblique):
    scan = ramp(seed, oblique)
    points = scan.grid.to_lps(np.random.default_rng(seed).uniform(13, 17, (5, 3)))
    for changed in (
        oriented(scan),
        coarsened(scan, 3),
        rescaled(scan, 1.3),
        upright(scan, 3),
        around(scan, points),
    ):
        assert sample(changed, points) == pytest.approx(points @ SLOPE, abs=0.6)


@given(st.integers(0, 999))
def test_oriented_axes_point_left_posterior_and_superior(seed):
    assert (np.diag(oriented(ramp(seed)).voxel_to_lps) > 0).all()


def test_threads_and_chunks_change_no_value(monkeypatch):
    scan = ramp(0)
    points = scan.grid.to_lps(np.random.default_rng(0).uniform(-5, 40, (7, 9, 3)))
    values, voxels = sample(scan, points), coarsened(scan, 3).voxels
    monkeypatch.setattr(resampling, "_CHUNK_POINTS", 10)
    monkeypatch.setattr(resampling, "_SLAB_VOXELS", 5000)
    assert sample(scan, points, threads=3) == pytest.approx(values, abs=1e-3)
    assert coarsened(scan, 3, threads=3).voxels == pytest.approx(voxels, abs=1e-3)
    assert sample(scan, np.zeros((0, 3))).shape == (0,)


def test_thinning_averages_fine_detail_away():
    stripes = np.zeros((40, 4, 4), np.int16)
    stripes[::2] = 200
    assert coarsened(Scan(stripes, np.diag([0.5, 2, 2, 1]), "CT"), 2).voxels[1:-1] == pytest.approx(100)


def test_padding_counts_as_air_and_so_does_the_outside():
    scan = coarsened(Scan(np.full((4, 4, 4), -3024, np.int16), np.eye(4), "CT"), 2)
    assert sample(scan, np.array([[1.0, 1, 1], [50, 0, 0]])) == pytest.approx(-1000)


@pytest.mark.parametrize("affine", [np.zeros((4, 4)), np.full((4, 4), np.nan), np.eye(3)])
def test_a_scan_needs_a_real_geometry(affine):
    with pytest.raises(ScanError, match="geometry"):
        Scan(np.zeros((2, 2, 2)), affine, "CT")
