import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinemark.errors import LabelError
from spinemark.measures import measure
from spinemark.reading.labels import read_labels
from spinemark.spine import Alternative, Evidence, Status
from spinemark.writing.result import load_result, save_result, to_json
from tests.support.spines import CENTERS, column_scan, renamed, spine_on

STORED = Path(__file__).with_name("format-1.json")
SCAN = column_scan(path=Path("dir/scan é.nii"))


def full_spine():
    spine = spine_on(
        SCAN,
        (None, "L3", "L4"),
        corners=[None, np.arange(12.0).reshape(4, 3), None],
        status=Status.REVIEW,
        reasons=("No landmark is in view.",),
        alternatives=(Alternative((None, "L2", "L3"), 0.25),),
    )
    spine = measure(renamed(spine, ("L3", "L4", "L5")), SCAN)
    return replace(spine, vertebrae=(replace(spine.vertebrae[0], level=None), *spine.vertebrae[1:]))


@pytest.mark.parametrize("spine", [full_spine(), spine_on(SCAN, ())], ids=["full", "no spine"])
def test_a_saved_result_loads_as_the_same_spine(spine, tmp_path):
    save_result(spine, tmp_path / "a.json")
    assert load_result(tmp_path / "a.json") == spine


def test_the_keys_that_scripts_rely_on():
    result = to_json(full_spine())
    assert (result["format"], result["status"], result["modality"]) == (1, "review", "CT")
    assert list(result["vertebrae"][0]) == ["level", "center", "voxel", "probability", "at_edge"]
    assert result["vertebrae"][1]["corners"][3] == [9, 10, 11]
    assert result["discs"] == [{"level": "L4-L5", "center": [3.5, 0.0, 15.0]}]
    assert result["alternatives"] == [{"levels": [None, "L2", "L3"], "probability": 0.25}]
    assert list(result["measures"]) == ["#1", "L4", "L5"]


def test_a_stored_result_of_format_1_opens():
    spine = load_result(STORED)
    assert spine.tags == ("#1", "L4", "L5")
    assert spine["L4"].center == (3.0, -1.0, 30.0)
    assert spine["L4"].measures["trabecular_hu"] == 150
    assert [disc.level for disc in spine.discs] == ["L4-L5"]
    assert spine.corrections[0].level == "L3"


def test_a_result_is_a_label_file():
    labels = read_labels(STORED, SCAN.grid)
    assert labels.levels == ("L4", "L5")
    assert np.allclose(labels.centers_lps, CENTERS[1:3])


def test_numpy_values_and_infinite_evidence_become_strict_json(tmp_path):
    spine = spine_on(SCAN, ("L1",))
    evidence = Evidence(np.float32(2), (-np.inf,) * 26, np.True_)
    save_result(replace(spine, vertebrae=(replace(spine["L1"], evidence=evidence),)), tmp_path / "a.json")
    assert load_result(tmp_path / "a.json")["L1"].evidence == Evidence(2, (-1e6,) * 26, True)


def test_a_result_saved_by_a_windows_editor_opens(tmp_path):
    (tmp_path / "a.json").write_text(STORED.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_result(tmp_path / "a.json") == load_result(STORED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "JSON|empty"),
        (STORED.read_text()[:500], "JSON"),
        ('{"EchoTime": 0.1}', "not a spinemark result"),
        ("[1]", "not a spinemark result"),
        ('{"format": 2}', "upgrade spinemark"),
        ('{"format": 1}', "'vertebrae' is missing"),
        (STORED.read_text().replace('"L5"', '"L4"'), "two vertebrae are called L4"),
        (STORED.read_text().replace('"L5"', '"L9"'), "'L9' is not a level"),
    ],
    ids=range(8),
)
def test_a_foreign_or_damaged_file_is_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(LabelError, match=message):
        load_result(tmp_path / "a.json")


@given(st.data())
def test_any_mutation_gives_a_spine_or_our_error(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("mutated") / "a.json"
    for junk in (None, "x", [], {}, -1, float("nan"), [[1]], True, 10**400):
        holder = document = json.loads(STORED.read_text())
        while True:
            key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
            if not (holder[key] and isinstance(holder[key], list | dict) and data.draw(st.booleans())):
                break
            holder = holder[key]
        holder[key] = junk
        path.write_text(json.dumps(document))
        try:
            assert len(to_json(load_result(path))["vertebrae"]) == 3
        except LabelError as error:
            assert "\n" not in str(error)
