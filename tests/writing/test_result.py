import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinemark import load_result, renumber, save_result
from spinemark.errors import LabelError
from spinemark.pipeline.measuring import measure
from spinemark.reading.labels import read_labels
from spinemark.writing.document import schema
from spinemark.writing.result import encode_result, to_json
from tests.support.spines import CENTERS, column_scan, spine_on

SCAN = column_scan(path=Path("dir/scan é.nii"))
BOX = np.arange(12.0).reshape(4, 3) + np.array(CENTERS[1])
UNMEASURED = spine_on(SCAN, corners=[None, BOX, None, None, None], reasons=["No landmark."])
FOUND = measure(UNMEASURED, SCAN)
SPINE = renumber(FOUND, {"L1": "L4"}, move={"L3": (4, 2, 1)}, scan=SCAN)
TEXT = encode_result(SPINE).decode()


def loaded(text, folder, **how):
    (folder / "a.json").write_text(text, **how)
    return load_result(folder / "a.json")


def edited(change, folder, spine=FOUND):
    document = json.loads(encode_result(spine))
    change(document["vertebrae"])
    return loaded(json.dumps(document), folder)


@pytest.mark.parametrize("spine", [SPINE, spine_on(SCAN, ())], ids=["full", "no spine"])
def test_a_saved_result_loads_as_the_same_spine(spine, tmp_path):
    save_result(spine, tmp_path / "a.json")
    assert load_result(tmp_path / "a.json") == spine
    assert to_json(load_result(tmp_path / "a.json")) == to_json(spine)


def test_the_keys_that_scripts_rely_on():
    result = to_json(SPINE)
    assert (result["format"], result["modality"], result["reviewed"]) == (4, "CT", False)
    assert list(result["vertebrae"][0]) == [
        "id",
        "level",
        "center",
        "voxel",
        "probability",
        "at_edge",
        "inferred",
    ]
    assert to_json(UNMEASURED)["vertebrae"][1]["corners"] == BOX.tolist()
    assert result["vertebrae"][1]["corners"] == [
        result["vertebrae"][1]["outline"]["sagittal"][n] for n in (0, 2, 3, 5)
    ]
    assert (result["discs"][0]["level"], result["discs"][0]["center"]) == ("L4-L5", [2.5, -2.0, 45.0])
    assert list(result["measures"]) == ["L4", "L5", "S1", "S2", "#5"]
    assert result["corrections"] == [{"level": "L4", "was": "L1", "center": list(CENTERS[0])}]
    assert set(result["scan"]) > {"name", "fingerprint", "shape", "voxel_to_lps", "series", "warnings"}
    assert to_json(FOUND)["doubts"] == [
        {"code": "unsure", "scope": "count", "text": "No landmark.", "body": None}
    ]


def test_the_published_schema_is_current_and_holds_for_a_result():
    published = json.loads((Path(__file__).parents[2] / "docs/result.schema.json").read_bytes())
    assert published == json.loads(json.dumps(schema()))
    jsonschema.validate(json.loads(TEXT), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(TEXT.replace('"L5"', '"L9"')), published)


def test_a_result_is_a_label_file(tmp_path):
    save_result(FOUND, tmp_path / "a.json")
    labels = read_labels(tmp_path / "a.json", SCAN.grid)
    assert labels.levels == FOUND.levels
    assert np.allclose(labels.centers_lps, CENTERS)


def test_a_result_saved_by_a_windows_editor_opens(tmp_path):
    assert loaded(TEXT.replace('"L5"', '"l5"', 1), tmp_path, encoding="utf-8-sig", newline="\r\n") == SPINE


def test_measures_follow_the_name():
    assert SPINE["S1"].measures["trabecular_hu"] == 150
    assert SPINE["S2"].measures["trabecular_hu"] is None
    note = "Only vertebrae that are named as thoracic or lumbar are graded."
    ungraded = {"height_loss": None, "deformity_grade": None, "deformity_note": note}
    assert renumber(SPINE, {"S2": "S1"})["S1"].measures == FOUND["L4"].measures | ungraded


def test_a_centre_moved_in_the_file_loses_its_measures_until_it_is_measured_again(tmp_path):
    moved = edited(lambda bodies: bodies[2].update(center=[4, 1, 4]), tmp_path)
    assert moved["L3"].voxel == pytest.approx(SCAN.grid.to_voxel((4, 1, 4)))
    assert {key for key, value in moved["L3"].measures.items() if value} == {
        "trabecular_note",
        "outline_note",
        "deformity_note",
        "mask_note",
    }
    assert "L3 are empty" in moved.notes[0]
    measured = renumber(moved, scan=SCAN)
    assert measured["L3"].measures["slice_index"] == FOUND["L3"].measures["slice_index"] + 2
    assert measured.notes == ()


def test_names_changed_and_bodies_deleted_in_the_file_are_edits(tmp_path):
    def change(bodies):
        del bodies[0]
        for body, level in zip(bodies, ("L1", "L2", "L3", "L4"), strict=True):
            body["level"] = level

    spine = edited(change, tmp_path)
    assert (spine["L1"].center, spine.corrected) == (CENTERS[1], True)
    assert renumber(spine, remove="L4").levels == ("L1", "L2", "L3")


def test_impossible_names_in_the_file_are_kept_and_doubted(tmp_path):
    spine = edited(lambda bodies: bodies[2].update(level="C3"), tmp_path, spine_on(SCAN))
    assert (spine.levels[2], spine.status) == ("C3", "review")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "JSON|empty"),
        (TEXT[:500], "JSON"),
        ('{"EchoTime": 0.1}', "not a spinemark result"),
        ("[1]", "not a spinemark result"),
        ('{"format": 5}', "upgrade spinemark"),
        ('{"format": 1}', "missing required field `status`"),
        (TEXT.replace('"L5"', '"L4"'), "two vertebrae are called L4"),
        (TEXT.replace('"L5"', '"L9"'), r"vertebrae\[1\].level"),
    ],
    ids=range(8),
)
def test_a_foreign_or_damaged_file_is_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(LabelError, match=message):
        loaded(text, tmp_path)


@given(st.data())
def test_any_mutation_gives_a_spine_or_our_error(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("mutated")
    for junk in (None, "x", [], {}, -1, float("nan"), [[1]], True, 10**400):
        holder = document = json.loads(TEXT)
        while True:
            key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
            if not (holder[key] and isinstance(holder[key], list | dict) and data.draw(st.booleans())):
                break
            holder = holder[key]
        holder[key] = junk
        try:
            assert to_json(loaded(json.dumps(document), folder))["format"] == 4
        except LabelError as error:
            assert "\n" not in str(error)
