from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

from spinemark.cases import load_case
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.scan import Scan
from spinemark.geometry.resampling import block
from spinemark.measures.outlines import Tracing
from spinemark.numbering import resolve
from spinemark.pipeline.measuring import measure
from spinemark.reading import read_scan
from spinemark.reading.manifest import read_manifest
from tests.support import dicom
from tests.support.spines import CENTERS, affines, column_scan, paint, spine_on


def attenuation(spine, scan):
    measures = measure(spine, scan, segment=False).measures.values()
    return [m["trabecular_hu"] for m in measures], [m["trabecular_note"] for m in measures]


@given(affines())
def test_the_cortex_is_left_out_on_any_grid(geometry):
    scan = column_scan(*geometry, marrow=900)
    for n, center in enumerate(CENTERS):
        paint(scan, center, 9, 100 + 10 * n)
    # What the outline network makes of a ball is arbitrary, so the ROI lies about each centre.
    with mock.patch("spinemark.pipeline.measuring.outline_of", return_value=Tracing(note="A ball.")):
        assert attenuation(spine_on(scan), scan)[0] == [100, 110, 120, 130, 140]


def test_noise_is_not_taken_for_cement_or_gas():
    scan = column_scan()
    scan.voxels[...] += np.random.default_rng(0).normal(0, 150, scan.grid.shape).astype(np.int16)
    assert attenuation(spine_on(scan), scan)[0] == pytest.approx([150] * 5, abs=35)


@pytest.mark.parametrize(
    ("offset", "radius_mm", "value", "cause"),
    [((15, 35, 0), 3, 3000, "metal"), ((5, -3, 0), 5, 1400, "cement"), ((0, 0, 0), 5, -900, "gas")],
)
def test_an_implant_empties_its_own_level_only(offset, radius_mm, value, cause):
    scan = column_scan()
    paint(scan, np.add(CENTERS[2], offset), radius_mm, value)
    values, notes = attenuation(spine_on(scan), scan)
    assert values == [150, 150, None, 150, 150]
    assert cause in notes[2]


def test_a_cut_or_inferred_body_is_left_empty():
    scan = block(column_scan(), (0, 0, 0), (40, 44, 75))
    scan = Scan(scan.voxels, scan.voxel_to_lps, "CT")
    seen = spine_on(scan, ("L1", "L2", "L3")).observations
    cut, inferred, whole = seen.candidates
    spine = resolve(replace(seen, candidates=(cut, replace(inferred, inferred=True), whole)))
    values, notes = attenuation(spine, scan)
    assert values == [None, None, 150]
    assert "edge" in notes[0]
    assert "inferred" in notes[1]


def test_doubtful_units_or_thick_slices_leave_all_empty():
    plain, thick = column_scan(), column_scan(np.diag([2.0, 2, 10, 1]), (40, 44, 17))
    doubtful = Scan(
        plain.voxels, plain.voxel_to_lps, "CT", doubts=(Doubt("not_hounsfield", Scope.SCAN, "Odd values."),)
    )
    for scan, cause in ((doubtful, "Hounsfield"), (thick, "too thick")):
        values, notes = attenuation(spine_on(scan), scan)
        assert values == [None] * 5
        assert all(cause in note for note in notes)


@pytest.mark.parametrize("ceiling", [200, 400])
def test_a_clipped_scan_gives_no_value(ceiling):
    scan = column_scan(marrow=500)
    scan = scan.with_voxels(np.minimum(scan.voxels, ceiling))
    values, notes = attenuation(spine_on(scan), scan)
    assert values == [None] * 5
    assert f"clipped at {ceiling}" in notes[0]


def test_a_sclerotic_body_beside_normal_ones_is_flagged():
    scan = column_scan(marrow=134)
    paint(scan, CENTERS[0], 12, 313)
    values, notes = attenuation(spine_on(scan), scan)
    assert (values[0], notes[1:]) == (313, [None] * 4)
    assert "far from its neighbours' 134" in notes[0]


@pytest.mark.parametrize(
    "spectral",
    [
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_REMOVED"]},
        {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "VMI"]},
        *({"RescaleType": unit} for unit in ("MGML", "Z_EFF", "ED", "EDW", "HU_MOD", "PCT")),
        {"SeriesDescription": "Abd 40keV"},
        {"SeriesDescription": "RT Thorax DirectDensity"},
        {"ConvolutionKernel": "Sd40f"},
        {"ConvolutionKernel": ["Sm40s", "3"]},
    ],
)
def test_a_spectral_series_is_passed_over_and_alone_gives_no_value(spectral):
    scans = column_scan(marrow=90), column_scan(marrow=154)
    for scan in scans:
        scan.voxels[-6:] = -1000  # Without any air, a file's values are not taken for Hounsfield units.
    other = dicom.series_of(scans[0], SeriesNumber=1, **spectral)
    usual = dicom.series_of(scans[1], SeriesNumber=2, KVP=100, ContrastBolusAgent="Iohexol")
    scan, alone = read_scan(other + usual), read_scan(other)
    measures = measure(spine_on(scan), scan, segment=False)["L3"].measures
    assert [measures[key] for key in ("trabecular_hu", "tube_voltage_kv", "contrast_given")] == [
        154,
        100,
        True,
    ]
    values, notes = attenuation(spine_on(alone), alone)
    assert (values, "spectral" in notes[0]) == ([None] * 5, True)


@pytest.mark.parametrize(
    "ordinary",
    [
        *({"RescaleType": unit} for unit in ("HU", "US", "Houndsfield Unit", "Hounsfield Unit")),
        *({"ConvolutionKernel": kernel} for kernel in ("Br40f", "STANDARD", "Sa36", "SOFT")),
    ],
)
def test_an_ordinary_series_has_values_however_it_spells_its_unit(ordinary):
    scan = column_scan(marrow=154)
    scan.voxels[-6:] = -1000
    scan = read_scan(dicom.series_of(scan, **ordinary))
    values, notes = attenuation(spine_on(scan), scan)
    assert (values[2], notes[2]) == (154, None)


def test_real_rods_empty_the_levels_that_they_span(data):
    case = load_case(next(e for e in read_manifest(data / "ct.csv") if e.case == "4d-lung-113"))
    spine = measure(spine_on(case.scan, case.labels.levels, case.labels.centers_lps), case.scan)
    empty = [v.level for v in spine if v.measures["trabecular_hu"] is None]
    assert empty == ["T7", "T8", "T9", "T10", "T11", "T12", "L1"]
