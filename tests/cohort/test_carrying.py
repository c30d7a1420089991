"""Carrying a user's edits over to a new version of a DICOM series."""

import pytest

from spinemark import renumber
from spinemark.core.scan import Scan
from spinemark.pipeline.carrying import SET_ASIDE, carry_decision
from tests.support.spines import CENTERS, as_dicom, column_scan, spine_on


@pytest.mark.parametrize(("lost_slices", "is_carried"), [(1, True), (11, False)])
def test_an_edit_that_a_shorter_series_cannot_take_leaves_a_doubt(lost_slices, is_carried):
    whole, place = column_scan(), (*CENTERS[0][:2], 64.0)
    earlier = renumber(spine_on(as_dicom(whole)), {"L5": "L5"}, move={"L1": place})
    shorter = as_dicom(Scan(whole.voxels[..., :-lost_slices], whole.voxel_to_lps, whole.modality))
    carried = carry_decision(earlier, spine_on(shorter))
    assert (carried["L1"].center == place) is is_carried
    assert (SET_ASIDE in {doubt.code for doubt in carried.doubts}) is not is_carried
