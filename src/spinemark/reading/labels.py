"""Label files."""

import json
from pathlib import Path

import numpy as np

from spinemark.labels import LabelledDisc, LabelledVertebra, Labels
from spinemark.scan import Grid


def read_labels(path: Path | str, grid: Grid | None, scheme: str | None = None) -> Labels:
    data = json.loads(Path(path).read_bytes())
    return Labels(
        tuple(
            LabelledVertebra(v["level"], np.array(v["center"], float), v.get("approximate", False))
            for v in data["vertebrae"]
        ),
        tuple(
            LabelledDisc(d["level"], np.array(d.get("center", d.get("posterior")), float), "center" not in d)
            for d in data.get("discs", ())
        ),
        data.get("complete", True),
    )
