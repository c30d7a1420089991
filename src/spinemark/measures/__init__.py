"""What people name vertebrae for: the slice through each, and its attenuation."""

from dataclasses import replace

from spinemark.measures.attenuation import trabecular_attenuation
from spinemark.measures.slices import slice_through
from spinemark.scan import Modality, Scan
from spinemark.spine import Spine

MEASURE_NAMES = (
    *("slice_axis", "slice_index", "instance_number", "instance_uid", "frame"),
    *("trabecular_hu", "trabecular_sd", "trabecular_note"),
)
"""Every key that a vertebra's `measures` can hold."""


def measure(spine: Spine, scan: Scan) -> Spine:
    """The spine with each vertebra's measures filled in."""
    vertebrae = []
    for n, vertebra in enumerate(spine):
        measures = slice_through(vertebra.center, scan)
        if scan.modality is Modality.CT:
            measures |= trabecular_attenuation(spine, n, scan)
        vertebrae.append(replace(vertebra, measures=measures))
    return replace(spine, vertebrae=tuple(vertebrae))
