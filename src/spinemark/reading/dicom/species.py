"""Whether a DICOM header says that the patient is an animal."""

import re

from spinemark.core.doubts import Doubt, Scope
from spinemark.reading.dicom.headers import INVALID_VALUES, Fields, Header, reporting_damage

NOT_HUMAN = Doubt(
    "not_human",
    Scope.SCAN,
    "The DICOM header says that the patient is an animal. The names and grades are for people, and other "
    "species have other numbers of vertebrae.",
)
_HUMAN_OR_UNSTATED = re.compile(
    r"(?<!non)(?<!non.)hum[aá]|\bhomo\b|sapiens|mens|umano|homme|^\W*(man|person|patient|n\W?a|no|0)?\W*$"
    r"|unk|anon|none|null|removed|default|not |unspec",
    re.IGNORECASE,
)
"""What scanners for people, and anonymisers, write into a field for the species or the breed."""
_HUMAN_CODES = ("337915000", "30996001", "L-85B00", "L-85003", "180092")
"""Homo sapiens in SNOMED CT, in SNOMED RT and in ITIS."""


def species_doubts(header: Header) -> tuple[Doubt, ...]:
    """A doubt if the header gives a quadruped's orientation, another species than ours, or only a breed."""
    with reporting_damage(header.file, INVALID_VALUES):
        is_quadruped = header.fields.text("AnatomicalOrientationType").upper() == "QUADRUPED"
        # Some sites enter a person's ethnic group as the breed, so a stated species overrules that.
        names = _names(header, "PatientSpecies") or _names(header, "PatientBreed")
    is_animal = is_quadruped or not all(map(_HUMAN_OR_UNSTATED.search, names))
    return (NOT_HUMAN,) if is_animal else ()


def _names(header: Header, prefix: str) -> list[str]:
    """What the description and the codes of the species, or of the breed, say."""
    names = [header.fields.text(f"{prefix}Description")]
    for code in map(Fields, header.dataset.get(f"{prefix}CodeSequence") or ()):
        value = code.text("CodeValue")
        names.append("human" if value in _HUMAN_CODES else code.text("CodeMeaning") or value)
    return [name for name in names if name]
