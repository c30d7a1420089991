import json

import nibabel as nib
import numpy as np
import pytest

from spinemark.cases import load_case
from spinemark.errors import LabelError
from spinemark.reading.manifest import Entry


@pytest.fixture
def folder(tmp_path):
    body = np.zeros((9, 40, 40), np.uint8)
    body[1:8, 10:27, 14:27] = 1
    for name, voxels in {"scan": body * 90, "mask": body * 23}.items():
        nib.save(nib.Nifti1Image(voxels, np.diag([-4, -2, 2, 1])), tmp_path / f"{name}.nii")
    return tmp_path


def test_an_mr_mask_gives_centres_and_boxes(folder):
    case = load_case(Entry("a", "p", folder / "scan.nii", mask=folder / "mask.nii", scheme="verse"))
    (vertebra,) = case.labels.vertebrae
    assert (case.name, case.patient, case.scan.modality, vertebra.level) == ("a", "p", "MR", "L4")
    assert vertebra.center_lps == pytest.approx([16, 36, 40], abs=0.1)
    assert np.ptp(vertebra.corners_lps, axis=0) == pytest.approx([0, 34, 26], abs=1.5)


def test_labels_that_all_lie_outside_the_scan_are_refused(folder):
    (folder / "a.json").write_text(json.dumps({"vertebrae": [{"level": "L4", "center": [-160, -360, 40]}]}))
    with pytest.raises(LabelError, match="outside the scan"):
        load_case(Entry("a", "p", folder / "scan.nii", labels=folder / "a.json"))
