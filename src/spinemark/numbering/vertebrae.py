"""Counted bodies as a result's vertebrae, with the measures that suit their names."""

from collections.abc import Mapping

import numpy as np

from spinemark.numbering.count import Count
from spinemark.observations import Body, Measure, Observations, Sample, point
from spinemark.scan import DOUBTFUL_UNITS, Modality
from spinemark.spine import Vertebra

SLIGHT_LEVELS = ("C1", "S2")
_NO_PLACE: dict[str, Measure] = {"slice_axis": None, "slice_index": None}


def vertebrae_of(
    counted: Count, at_edge: np.ndarray, samples: Mapping[int, Sample], seen: Observations
) -> tuple[Vertebra, ...]:
    vertebrae = []
    for body, name, probability, cut in zip(
        counted.bodies, counted.names, counted.probabilities, at_edge.tolist(), strict=True
    ):
        sample = samples.get(body.id)
        measures = dict(sample.place if sample else _NO_PLACE)
        if seen.modality is Modality.CT:
            reason = _why_no_attenuation(body, name, cut, seen)
            sampled = sample.attenuation if sample else None
            if reason or sampled is None:
                note = reason or "It has not been measured at this place: give renumber the --scan."
                sampled = {"trabecular_hu": None, "trabecular_sd": None, "trabecular_note": note}
            measures |= sampled
        array = seen.scan.array_at(body.center)
        voxel = point(array.grid.to_voxel(body.center), places=3)
        vertebrae.append(
            Vertebra(
                body.id,
                name,
                body.center,
                voxel,
                probability,
                cut,
                body.inferred,
                body.corners,
                array.series,
                measures,
            )
        )
    return tuple(vertebrae)


def _why_no_attenuation(body: Body, name: str | None, at_edge: bool, seen: Observations) -> str | None:
    if any(doubt.code in DOUBTFUL_UNITS for doubt in seen.doubts):
        return "The scan may not be in Hounsfield units."
    if at_edge:
        return "The edge of the image cuts the body."
    if name in SLIGHT_LEVELS:
        return "The body is too slight to hold the region."
    if body.inferred:
        return "The body was not seen, only inferred from a gap."
    return None
