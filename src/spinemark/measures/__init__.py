"""What people name vertebrae for: the slice through each, and its attenuation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spinemark.centerline import extremes_lps
from spinemark.edits import Action
from spinemark.field import is_blank, padded_with_air
from spinemark.measures.attenuation import trabecular_attenuation
from spinemark.measures.body import body_axis
from spinemark.measures.ribs import NEAR_LAST_RIB, rib_reach_mm
from spinemark.measures.slices import slice_through
from spinemark.numbering import resolve
from spinemark.observations import Sample
from spinemark.scan import Modality, Scan
from spinemark.spine import Spine

MEASURE_NAMES = (
    *("slice_axis", "slice_index", "instance_number", "instance_uid", "frame"),
    *("trabecular_hu", "trabecular_sd", "trabecular_note"),
)
"""Every key that a vertebra's `measures` can hold."""


def measure(spine: Spine, scan: Scan) -> Spine:
    """The spine with a sample of the scan at each body that has none yet."""
    seen, edits = spine.observations, list(spine.edits)
    # The sample of a body that a person placed belongs to that edit, and goes with it.
    placed = {edit.body: n for n, edit in enumerate(edits) if edit.action in (Action.ADD, Action.MOVE)}
    samples = {sample.body: sample for sample in seen.samples}
    known = samples | {body: edits[n].sample for body, n in placed.items()}
    due = [
        n
        for n, vertebra in enumerate(spine)
        if not (sample := known.get(vertebra.id)) or (scan.modality is Modality.CT and not sample.attenuation)
    ]
    if not due:
        return spine
    for sample in _samples(spine, due, padded_with_air(scan)):
        if sample.body in placed:
            edits[placed[sample.body]] = replace(edits[placed[sample.body]], sample=sample)
        else:
            samples[sample.body] = sample
    return resolve(replace(seen, samples=tuple(samples.values())), edits)


def _samples(spine: Spine, places: list[int], scan: Scan) -> Iterator[Sample]:
    centers = np.array([vertebra.center for vertebra in spine])
    blank = is_blank(scan, extremes_lps(centers))
    for n in places:
        vertebra = spine.vertebrae[n]
        sample = Sample(
            vertebra.id,
            slice_through(vertebra.center, scan),
            at_edge=vertebra.at_edge or bool(blank[n].any()),
        )
        if scan.modality is Modality.CT:
            sample = replace(
                sample, attenuation=trabecular_attenuation(scan, centers[n], body_axis(spine, n))
            )
            if vertebra.level in NEAR_LAST_RIB:
                sample = replace(sample, rib_reach_mm=rib_reach_mm(scan, centers, n, spine.observations.pose))
        yield sample
