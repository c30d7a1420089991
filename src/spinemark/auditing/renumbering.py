"""Renumbering another tool's mask whose labels are only shifted."""

from dataclasses import replace

import numpy as np

from spinemark.auditing.findings import Agreement, Kind, audit
from spinemark.auditing.labelling import Labelling
from spinemark.auditing.matching import match_labels
from spinemark.core.anatomy import EXTRA_LEVELS, LEVELS, SACRAL
from spinemark.core.observations import Numbering
from spinemark.core.spine import Spine
from spinemark.errors import LabelError
from spinemark.numbering.graph import whole_spines
from spinemark.reading.masks import Mask


def corrected_levels(spine: Spine, labelling: Labelling, levels: list[str]) -> dict[str, str] | None:
    """Map each level of a mask to the level that the result gives that vertebra.

    Args:
        spine: The result.
        labelling: The mask's labels.
        levels: All the levels in the mask, head to foot.

    Returns:
        The new level by the old. None unless the mask is certainly shifted, and agrees once renumbered.
        It includes the levels just beyond the mask's ends, since a disc there may be numbered by them.
    """
    labels = labelling.vertebrae
    if not any(finding.kind is Kind.SHIFTED and finding.certain for finding in audit(spine, labels).findings):
        return None
    matches = dict(zip([label.level for label in labels], match_labels(labels, spine), strict=True))
    names = {level: spine.vertebrae[n].level for level, n in matches.items() if n is not None}

    whole_spine = next(numbering for numbering in whole_spines() if _contains_run(numbering, spine.levels))
    matched = [n for n, level in enumerate(levels) if names.get(level)]
    for n, level in enumerate(levels):
        if names.get(level):
            continue
        if level in SACRAL:
            names[level] = level
            continue
        # The label is on a sliver beyond the result's vertebrae, so it is counted on from the nearest match.
        nearest = min(matched, key=lambda other: abs(other - n))
        index = whole_spine.index(names[levels[nearest]]) + n - nearest
        names[level] = whole_spine[index] if 0 <= index < len(whole_spine) else None
    corrected = {level: name for level, name in names.items() if name}
    if len(corrected) < len(names):
        return None

    renamed = [replace(label, level=corrected[label.level]) for label in labels]
    # The last lumbar label and the sacrum's own can both become the sacrum.
    presacral = [label for label in renamed if label.level not in SACRAL]
    after_renumbering = audit(spine, presacral, complete=False, mixed=labelling.mixed)
    if after_renumbering.verdict is not Agreement.AGREES:
        return None
    above = _names_beyond(levels[0], corrected[levels[0]], -1, whole_spine)
    below = _names_beyond(levels[-1], corrected[levels[-1]], 1, whole_spine)
    return above | corrected | below


def _names_beyond(level: str, name: str, step: int, whole_spine: Numbering) -> dict[str, str]:
    """The new name of the neighbour of a vertebra that goes from `level` to `name`, by its possible old ones.

    `step` is -1 for the neighbour above, and 1 for the one below.
    """
    index = whole_spine.index(name) + step if name in whole_spine else -1
    if not 0 <= index < len(whole_spine):
        return {}
    names = {}
    for neighbour in LEVELS[LEVELS.index(level) :: step][1:]:
        names[neighbour] = whole_spine[index] or SACRAL[-1]
        if neighbour not in EXTRA_LEVELS:  # The other tool may or may not have counted a T13 or an L6.
            break
    return names


def corrected_values(mask: Mask, names: dict[str, str]) -> np.ndarray:
    """A lookup table from each old mask value to its new one. Discs and endplates follow their vertebrae.

    A disc that now lies inside the sacrum, where the scheme has no value for it, becomes background.

    Raises:
        LabelError: The mask's scheme has no value for one of the new `names`.
    """
    table, scheme = np.arange(2**16), mask.scheme
    for value, level in mask.levels.items():
        new = scheme.value_of(names[level])
        if new is None:
            raise LabelError(f"its scheme has no value for {names[level]}")
        table[value] = new

    # A mask may end in a disc, without the vertebra by which that is numbered.
    in_mask, in_order = list(mask.levels.values()), sorted(names, key=LEVELS.index)
    above, below = in_order[: in_order.index(in_mask[0])], in_order[in_order.index(in_mask[-1]) + 1 :]
    used_values = set()
    for level in (*in_mask, *(below if scheme.numbers_disc_above else above)):
        old, new = scheme.value_of(level), scheme.value_of(names[level])
        if old is not None:
            for offset in scheme.companions:
                table[old + offset] = 0 if new is None or new in used_values else new + offset
        if level in in_mask:
            used_values.add(new)
    return table


def _contains_run(whole_spine: Numbering, levels: tuple[str, ...]) -> bool:
    if levels[0] not in whole_spine:
        return False
    top = whole_spine.index(levels[0])
    return whole_spine[top : top + len(levels)] == levels
