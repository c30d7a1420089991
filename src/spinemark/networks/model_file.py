"""Model files: plain arrays and a JSON card in one npz archive, without pickle."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from spinemark.core.files import atomic_write
from spinemark.core.scan import Modality
from spinemark.errors import ModelError

FORMAT = 2
"""The version of the file format that is written. Earlier versions still load."""
SHIPPED = Path(__file__).parents[1] / "models"
"""The folder of the models that come with the package."""
_HEADER_ARRAY = "card.json"
"""The array that holds everything but the method's own arrays, as the bytes of a JSON object."""


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model. The method defines what its arrays and settings mean."""

    method: str
    modality: Modality
    """The modality that it was trained on."""
    arrays: Mapping[str, np.ndarray] = field(repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The method's parameters, as JSON values."""
    calibration: Mapping[str, Any] | None = None
    """The fields of a `Calibration`. A model without one never says `ok`."""
    card: Mapping[str, Any] = field(default_factory=dict)
    """Data, credit, licences, command and figures, as JSON values."""
    digest: str = "unsaved"
    """`sha256:…` of the file that it was loaded from."""
    path: Path | None = None
    """The absolute path of that file."""

    def save(self, path: Path) -> None:
        """Write the model to a file, atomically."""
        header = {
            "format": FORMAT,
            "method": self.method,
            "modality": self.modality,
            "settings": self.settings,
            "calibration": self.calibration,
            "card": self.card,
        }
        header_bytes = np.frombuffer(json.dumps(header).encode(), np.uint8)
        arrays: dict[str, Any] = {**self.arrays, _HEADER_ARRAY: header_bytes}
        with atomic_write(path) as partial, partial.open("wb") as stream:
            np.savez_compressed(stream, **arrays)

    @classmethod
    def load(cls, path: Path) -> Model:
        """Read a model file.

        Raises:
            ModelError: The file is unreadable, is damaged, is not a model, or has a later format.
        """
        try:
            content = path.read_bytes()
        except OSError as error:
            raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error
        try:
            arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False))
            header = json.loads(arrays.pop(_HEADER_ARRAY).tobytes())
            if header["format"] > FORMAT:
                raise ModelError(f"The model {path} has format {header['format']}: upgrade spinemark.")
            return cls(
                method=header["method"],
                modality=Modality(header["modality"]),
                arrays=arrays,
                settings=header["settings"],
                calibration=header["calibration"],
                card=header["card"],
                digest=f"sha256:{hashlib.sha256(content).hexdigest()}",
                path=path.absolute(),
            )
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a spinemark model, or is damaged.") from error
