"""The JSON sidecar that dcm2niix writes beside a volume."""

from contextlib import suppress
from pathlib import Path

from spinemark.errors import LabelError
from spinemark.reading.documents import read_json
from spinemark.reading.names import is_volume, stem_of


def sidecar_modality(path: Path) -> str | None:
    """The modality that a volume's sidecar states, which is all that is read from it.

    A file of that name may also be labels or a result, and then states none.
    """
    if not is_volume(path):
        return None
    with suppress(LabelError):
        match read_json(path.with_name(f"{stem_of(path)}.json")):
            case {"Modality": str(code)} if code.strip().upper() not in ("", "OT", "UNKNOWN"):
                return code.strip().upper()
    return None
