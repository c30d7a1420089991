"""What all our DICOM objects share: their study, their UIDs, and how a newer version follows an older.

An object's UID is a digest of what it says, of its patient, and of the object that it replaces. So work that
is done twice gives one object, and never a second copy under a new UID.
"""

import hashlib
import io
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import UID

from spinemark import __version__
from spinemark.core.spine import Spine, Status
from spinemark.writing.dicom.study import (
    CACHE_COPY,
    PRIVATE_BLOCK,
    REQUIRED_ATTRIBUTES,
    STUDY_ATTRIBUTES,
    decoded_copy,
    tolerating_bad_values,
)
from spinemark.writing.inputs import EncoderInputs, ImageReference, InstanceVersion, Unwritable
from spinemark.writing.result import encode_result

MANUFACTURER = "spinemark"
RESEARCH_NOTICE = "Research result, not for diagnosis."
_STATUS_TEXTS = {
    Status.OK: "Status: ok.",
    Status.REVIEW: "Status: review. THE VERTEBRAL LEVELS ARE UNCERTAIN.",
    Status.NO_SPINE: "Status: no_spine. NO SPINE WAS FOUND.",
    Status.REJECTED: "Status: rejected. DO NOT USE THIS RESULT.",
}


@dataclass(frozen=True)
class NewInstance:
    """The object that is being made: what it shows, its UIDs, and its place among its versions."""

    spine: Spine
    study_uid: str
    series_uid: str
    instance_uid: str
    number: int
    """The first version is 1."""
    previous: InstanceVersion | None

    @property
    def status_text(self) -> str:
        return _STATUS_TEXTS[self.spine.status]

    @property
    def version_text(self) -> list[str]:
        return [f"Version {self.number}: it replaces the earlier ones."] if self.previous else []

    @property
    def remarks(self) -> list[str]:
        """All that a reader of the object must be told, as sentences."""
        return [RESEARCH_NOTICE, self.status_text, *self.spine.reasons, *self.version_text]

    def series_attributes(self, series_number: int, content: str) -> dict[str, Any]:
        """Keywords for highdicom's classes. Each version has a series, since a PACS keeps one description."""
        status = self.spine.status if self.spine.status is Status.OK else self.spine.status.upper()
        version = f", v{self.number}" if self.previous else ""
        return {
            "series_instance_uid": self.series_uid,
            "series_number": series_number,
            "sop_instance_uid": self.instance_uid,
            "instance_number": self.number,
            "manufacturer": MANUFACTURER,
            "software_versions": __version__,
            "series_description": f"spinemark {content}, status {status}{version} (research)",
            "specific_character_set": "ISO_IR 192",
        }

    def placeholder_for(self, cited: ImageReference | InstanceVersion) -> Dataset:
        """The header that highdicom wants of a cited object, with no patient in it."""
        header = Dataset()
        for keyword in REQUIRED_ATTRIBUTES:
            setattr(header, keyword, None)
        header.StudyInstanceUID, header.SeriesInstanceUID = self.study_uid, cited.series_uid
        header.SOPInstanceUID, header.SOPClassUID = cited.instance_uid, cited.class_uid
        return header


def encode_instance(
    inputs: EncoderInputs,
    format_name: str,
    build: Callable[[NewInstance], Dataset],
    *,
    cache_copy: bytes = b"",
    cited: object = "",
) -> bytes:
    """Make the next version of an object, in the source study.

    Args:
        inputs: As the encoder got them.
        format_name: Such as `sr`.
        build: Makes the object, without the patient's and the study's attributes.
        cache_copy: Its part of the cache, to carry in a private element.
        cited: What it says beside the result, as plain values. Its UID changes with them.

    Raises:
        Unwritable: The study's headers lack a UID that the object must cite.
    """
    study, previous = inputs.study, inputs.previous
    assert study is not None
    with tolerating_bad_values():
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
            require_uid(study.get(keyword), keyword, format_name)
        number = previous.number + 1 if previous else 1
        content_uid = uid_of(inputs.cache.study_digest, format_name, encode_result(inputs.spine))
        instance_uid = uid_of(content_uid, inputs.target, cited, previous and previous.instance_uid)
        series_uid = uid_of(content_uid, number)
        dataset = build(
            NewInstance(inputs.spine, study.StudyInstanceUID, series_uid, instance_uid, number, previous)
        )

        dataset.update(decoded_copy(study, STUDY_ATTRIBUTES))
        now = datetime.now()
        dataset.SeriesDate, dataset.SeriesTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
        dataset.ContentQualification = "RESEARCH"
        if cache_copy:
            dataset.private_block(*PRIVATE_BLOCK, create=True).add_new(CACHE_COPY, "OB", cache_copy)
        content = io.BytesIO()
        dataset.save_as(content)
    return content.getvalue()


def require_uid(uid: object, keyword: str, format_name: str) -> None:
    """Raise `Unwritable` if a UID that a format must cite is empty."""
    if not uid:
        raise Unwritable(
            f"No {format_name} was written: it needs the series' {keyword}, which its headers lack."
        )


def reference_item(class_uid: str, instance_uid: str, frame: int | None = None) -> Dataset:
    """The sequence item that cites an object, or one frame of it."""
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = class_uid, instance_uid
    if frame is not None:
        item.ReferencedFrameNumber = frame
    return item


def displayed_level(level: str, spine: Spine) -> str:
    """A level in doubt carries its own question mark, since a viewer may show nothing else."""
    return level if spine.status is Status.OK else f"{level}?"


def uid_of(*values: object) -> UID:
    """A UID that is always the same for the same plain values."""
    digest = hashlib.sha256(repr(values).encode()).hexdigest()
    return UID(hd.UID.from_uuid(str(uuid.uuid5(uuid.NAMESPACE_OID, digest))))
