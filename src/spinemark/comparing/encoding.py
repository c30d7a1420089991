"""A comparison as JSON, as CSV, and as transform files for ITK and 3D Slicer."""

from __future__ import annotations

import numpy as np

from spinemark.comparing.comparison import PAIR_COLUMNS, Comparison, Pair
from spinemark.core.spine import Spine
from spinemark.writing.result import one_item_a_line
from spinemark.writing.tables import encode_table

FORMAT = 1


def encode_json(comparison: Comparison, results: tuple[str, str], transforms: list[str]) -> bytes:
    """The comparison's JSON file.

    Args:
        comparison: What to encode.
        results: The file names of the earlier and the later scan's own results.
        transforms: The file name of each pair's transform.
    """
    document = {
        # Not `format`, by which a result file is known.
        "comparison_format": FORMAT,
        "status": comparison.status,
        "reasons": list(comparison.reasons),
        "doubts": [vars(doubt) for doubt in comparison.doubts],
        "level_status": comparison.level_status,
        "notes": list(comparison.notes),
        "earlier": _summary(comparison.earlier, results[0]),
        "later": _summary(comparison.later, results[1]),
        "pairs": [
            vars(pair) | {"transform_file": name}
            for pair, name in zip(comparison.pairs, transforms, strict=True)
        ],
    }
    entries = [f'  "{key}": {one_item_a_line(value)}' for key, value in document.items()]
    return ("{\n" + ",\n".join(entries) + "\n}\n").encode()


def encode_csv(comparison: Comparison) -> bytes:
    """A row for each pair."""
    return encode_table(PAIR_COLUMNS, comparison.to_records())


def encode_transform(pair: Pair) -> bytes:
    """The ITK text transform that brings a vertebra of the later scan onto the earlier.

    ITK and Slicer store a transform in the direction in which they resample: from the fixed image's points to
    the moving one's. So the numbers are the inverse of `later_to_earlier`.
    """
    earlier_to_later = np.linalg.inv(pair.later_to_earlier)
    parameters = [*earlier_to_later[:3, :3].ravel(), *earlier_to_later[:3, 3]]
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {' '.join(f'{value:.8f}' for value in parameters)}\nFixedParameters: 0 0 0\n"
    ).encode()


def _summary(spine: Spine, result: str) -> dict[str, object]:
    return {
        "result": result,
        "fingerprint": spine.scan.fingerprint,
        "modality": spine.modality,
        "status": spine.status,
        "counted_from": spine.counted_from,
        "named_from": spine.named_from and vars(spine.named_from),
    }
