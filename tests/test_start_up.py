"""What a command imports, and the two small functions that stand in for slow imports from SciPy."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, optimize

from spinemark.cases.phantom import mr_phantom
from spinemark.geometry.splines import thin_plate_spline
from spinemark.writing.label_placement import isotonic_regression
from tests.support.beads import save_scan

LOCATE = """
import sys, spinemark.cli, spinemark.methods.net.detector, spinemark.pipeline.job
print(*sys.modules)
assert spinemark.cli.run(["locate", "a.nii", "-o", "out", "--threads", "2"]) == 0
print(*sys.modules)
import pydicom
"""


def test_locate_imports_scipy_late_and_no_library_that_it_does_not_need(tmp_path):
    save_scan(mr_phantom(slices=1).scan, tmp_path / "a.nii")
    said = subprocess.run(
        [sys.executable, "-c", LOCATE], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    at_start, *_, at_end = (set(line.split()) for line in said.stdout.splitlines())
    assert (tmp_path / "out/a.png").exists()
    assert not at_start & {"scipy.ndimage", "scipy.special"}
    assert not at_end & {"pydicom", "SimpleITK", "numba", "torch", "scipy.interpolate", "scipy.optimize"}
    assert "numpy.f2py.f2py2e" not in at_end


@given(st.integers(0, 2**32 - 1))
def test_the_spline_is_scipys(seed):
    rng = np.random.default_rng(seed)
    knots, values, points = rng.uniform(0, 500, (30, 2)), rng.normal(0, 20, 30), rng.uniform(0, 500, (50, 2))
    knots[1], points[0] = knots[0], knots[2]
    expected = interpolate.RBFInterpolator(knots, values, kernel="thin_plate_spline", smoothing=1e-3)(points)
    assert thin_plate_spline(knots, values, points, 1e-3) == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=25))
def test_the_isotonic_regression_is_scipys(values):
    assert isotonic_regression(np.array(values)) == pytest.approx(optimize.isotonic_regression(values).x)
