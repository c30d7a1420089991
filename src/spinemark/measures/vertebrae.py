"""A result's vertebrae: each named body with the measures that are valid for its level."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from spinemark.core.anatomy import UNMEASURED_LEVELS
from spinemark.core.measures import Measure
from spinemark.core.observations import Body, CanalSection, MaskSample, Numbering, Observations, Sample, point
from spinemark.core.scan import DOUBTFUL_UNITS, Modality
from spinemark.core.spine import Vertebra, with_measures
from spinemark.measures import fractures
from spinemark.measures.attenuation import no_attenuation
from spinemark.measures.attenuation_flags import with_attenuation_flags
from spinemark.measures.endplates import endplates_of
from spinemark.networks.roles import Role

_NO_SLICE: dict[str, Measure] = {"slice_axis": None, "slice_index": None}
_NOT_SAMPLED = "The vertebra has not been measured at this position: give renumber the --scan."


def measured_vertebrae(
    bodies: Sequence[Body],
    names: Numbering,
    probabilities: Sequence[float],
    at_edge: Sequence[bool],
    samples: Mapping[int, Sample],
    observations: Observations,
    reader_grades: Mapping[int, int],
) -> tuple[Vertebra, ...]:
    """Turn numbered bodies into the vertebrae of a result. It does not need the scan.

    Args:
        bodies: The vertebral bodies, head to foot.
        names: The level of each.
        probabilities: That each name is right.
        at_edge: Whether the edge of the field of view cuts each.
        samples: What was measured in the scan, by body ID. A body may have none.
        observations: For the modality, the scan's grid and the doubts about its units.
        reader_grades: The Genant grades that a user has given, by body ID. They take the place of ours.
    """
    vertebrae = []
    for body, name, probability, is_cut in zip(bodies, names, probabilities, at_edge, strict=True):
        array = observations.scan.array_at(body.center)
        voxel = point(array.grid.to_voxel(body.center), places=3)
        vertebra = Vertebra(
            body.id, name, body.center, voxel, probability, is_cut, body.inferred, body.corners, array.series
        )
        vertebrae.append(_with_sample(vertebra, samples.get(body.id), observations))

    grid, in_order = observations.scan.grid, [samples.get(body.id) for body in bodies]
    spacing_mm = float(grid.spacing_mm[grid.axis_across(2)])
    assessments = fractures.assess(endplates_of(vertebrae), in_order, names, spacing_mm)
    for n, assessment in enumerate(assessments):
        # A result of release 0.1.0 has no outlines, and so gets none of these keys.
        if "outline_note" in vertebrae[n].measures:
            vertebrae[n] = with_measures(vertebrae[n], assessment.measures | {"deformity_note": None})
    vertebrae = [_with_reader_grade(vertebra, reader_grades.get(vertebra.id)) for vertebra in vertebrae]
    # The flag comes first, since even a grade that is withheld casts doubt on the attenuation.
    flagged = with_attenuation_flags(vertebrae, samples)
    return tuple(map(_without_unsupported_grade, flagged, assessments))


def _with_reader_grade(vertebra: Vertebra, grade: int | None) -> Vertebra:
    if grade is None:
        return vertebra
    return with_measures(
        vertebra, {"deformity_grade": grade, "deformity_note": None, "grade_confirmed": True}
    )


def _with_sample(vertebra: Vertebra, sample: Sample | None, observations: Observations) -> Vertebra:
    """The vertebra with its slice, attenuation and outline, or with the reasons that it lacks them."""
    measures = dict(sample.place if sample else _NO_SLICE)
    why_not = _why_unmeasurable(vertebra)

    if observations.modality is Modality.CT:
        if any(doubt.code in DOUBTFUL_UNITS for doubt in observations.doubts):
            measures |= no_attenuation("The scan may not be in Hounsfield units.")
        elif why_not or not (sample and sample.attenuation):
            measures |= no_attenuation(why_not or _NOT_SAMPLED)
        else:
            measures |= sample.attenuation
    if sample is None or sample.is_outlined:
        measures["outline_note"] = why_not or (sample.outline_note if sample else _NOT_SAMPLED)
    if Role.SEGMENTER in observations.models:
        measures |= _mask_measures(vertebra, sample.mask if sample else None, observations.modality)
    if sample and sample.outline and not why_not:
        vertebra = replace(vertebra, outline=sample.outline, corners=sample.outline.corners)
    return replace(vertebra, measures=measures)


def _mask_measures(vertebra: Vertebra, mask: MaskSample | None, modality: Modality) -> dict[str, Measure]:
    """The canal is measured even behind C1 and behind a cut body, neither of which has a volume."""
    if mask and vertebra.level == "S2":
        mask = MaskSample(mask.frame, note="Nothing below S1 is segmented.")
    # The thecal sac ends behind the sacrum, where its mask can run on into the epidural fat.
    is_end_of_sac = modality is Modality.MR and vertebra.level == "S1"
    canal = mask.canal if mask and not is_end_of_sac else CanalSection()
    return {
        "body_volume_ml": mask.body_volume_ml if mask and not _why_unmeasurable(vertebra) else None,
        "canal_diameter_mm": canal.diameter_mm,
        "canal_area_mm2": canal.area_mm2,
        "mask_note": mask.note if mask else _NOT_SAMPLED,
    }


def _why_unmeasurable(vertebra: Vertebra) -> str | None:
    if vertebra.at_edge:
        return "The edge of the field of view cuts the vertebral body."
    if vertebra.level in UNMEASURED_LEVELS:
        return "The vertebral body is too small to measure."
    if vertebra.inferred:
        return "The vertebral body was not detected; its position is inferred from its neighbours."
    return None


def _without_unsupported_grade(vertebra: Vertebra, assessment: fractures.Assessment) -> Vertebra:
    """The vertebra with a reason in place of a height loss and a grade that the image cannot support."""
    measures = vertebra.measures
    if assessment.objection is None or "height_loss" not in measures:
        return vertebra
    if measures.grade_confirmed:
        return with_measures(vertebra, {"height_loss": None})
    note = measures.outline_note or assessment.objection
    return with_measures(vertebra, {"height_loss": None, "deformity_grade": None, "deformity_note": note})
