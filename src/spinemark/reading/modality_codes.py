"""Words for the DICOM modalities that spinemark cannot process."""

_OTHER_MODALITIES = {
    "CR": "X-ray",
    "DX": "X-ray",
    "MG": "mammography",
    "NM": "nuclear medicine",
    "PT": "PET",
    "RTDOSE": "a radiotherapy dose",
    "RTPLAN": "a radiotherapy plan",
    "RTSTRUCT": "radiotherapy contours",
    "SEG": "a segmentation",
    "SR": "a report",
    "US": "ultrasound",
    "XA": "angiography",
}


def describe_modality(code: str) -> str:
    """A description, for messages, of a DICOM modality code other than CT and MR."""
    if code in _OTHER_MODALITIES:
        return f"{_OTHER_MODALITIES[code]} (modality {code})"
    return f"modality {code}" if code.isalnum() and len(code) <= 16 else "an unknown modality"
