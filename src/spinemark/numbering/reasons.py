"""Why a count needs a look, in a radiographer's words."""

from collections.abc import Sequence

from spinemark.numbering.graph import Numbering, variants_in
from spinemark.scan import Modality
from spinemark.spine import Alternative, Vertebra

NO_SPINE = {
    Modality.CT: "No spine was found in this scan.",
    Modality.MR: "No lumbar spine was found in this scan. In MR, the neck and upper chest are not named.",
}
NO_SACRUM = "The sacrum was not found, so there is nothing to count from: the vertebrae are left unnamed."
UNCALIBRATED = "This model has no calibration for this kind of scan, so it cannot say how sure its names are."
UNCHAINED = "The names were chosen one by one, without counting along the spine, so their order is unchecked."
SACRAL_DISC = (
    "There is a well-formed disc below S1: it may be a transitional vertebra, which some would call L5."
)

_SIZES_KNOWN = (0.72, 1.4)
_CT_LANDMARKS = {"C2", "T1", "S1"}


def no_landmark(vertebrae: Sequence[Vertebra], modality: Modality) -> list[str]:
    names = tuple(vertebra.level for vertebra in vertebrae)
    if modality is Modality.MR:
        if not any(vertebra.level == "S1" and not vertebra.at_edge for vertebra in vertebrae):
            return ["No landmark is in view: the sacrum, which MR is counted from, is missing or cut off."]
    # A rib is known to be the last only by the vertebra without one below it.
    elif not _CT_LANDMARKS.intersection(names) and "L1" not in names[1:]:
        return ["No landmark is in view to count from: no dens, first rib, last rib or sacrum."]
    return []


def odd_size(size: float) -> list[str]:
    if _SIZES_KNOWN[0] <= size <= _SIZES_KNOWN[1]:
        return []
    return [
        f"The spine is {size:.0%} of an adult's size, which the models do not know. Check the voxel size."
    ]


def variant(names: Numbering) -> list[str]:
    return [
        f"The landmarks above and below disagree with a regular spine: there seem to be {count} vertebrae. "
        "Readers name such a spine differently, so check the other numberings."
        for count in variants_in(names)
    ]


def gaps(vertebrae: Sequence[Vertebra]) -> list[str]:
    missed = [vertebra.level or "a vertebra" for vertebra in vertebrae if vertebra.evidence.inferred]
    if not missed:
        return []
    return [f"There is a gap in the chain: {', '.join(missed)} was not seen, only inferred from the spacing."]


def stub_rib(name: str) -> str:
    return f"{name} seems to have a stub of a rib: it is transitional, and may be thoracic or lumbar."


def unsure(vertebrae: Sequence[Vertebra], alternatives: Sequence[Alternative]) -> str:
    weakest = min(range(len(vertebrae)), key=lambda n: vertebrae[n].probability)
    name, chance = vertebrae[weakest].level, min(int(100 * vertebrae[weakest].probability), 99)
    if alternatives and alternatives[0].probability > (1 - vertebrae[weakest].probability) / 4:
        rival = alternatives[0].levels
        if counts := variants_in(rival):
            return f"The landmarks may disagree: there could be {' and '.join(counts)} vertebrae."
        if rival[weakest] != name:
            return f"The count is not certain: {name} ({chance}% sure) could be {rival[weakest]}."
    return f"The vertebrae are not seen clearly enough to be sure of the count ({name} is {chance}% sure)."
