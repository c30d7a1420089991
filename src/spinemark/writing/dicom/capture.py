"""The `sc` format: the picture as a secondary capture, which every PACS shows."""

import highdicom as hd
import numpy as np
from pydicom import Dataset

from spinemark.writing.backdrop import Backdrop
from spinemark.writing.dicom.editions import RESEARCH, Edition, encode_edition, makings_of
from spinemark.writing.formats import Order
from spinemark.writing.picture import annotate

_SERIES_NUMBER = 9002


def encode_capture(order: Order) -> bytes:
    backdrop = Backdrop.of(order.spine, order.scan) if order.scan else Backdrop.decode(makings_of(order))
    return encode_edition(order, "sc", lambda edition: _capture(edition, backdrop), backdrop.encode())


def _capture(edition: Edition, backdrop: Backdrop) -> Dataset:
    picture = annotate(edition.spine, backdrop, remarks=[RESEARCH, *edition.succession])
    capture = hd.sc.SCImage(
        np.asarray(picture),
        "RGB",
        8,
        "PATIENT",
        edition.study_uid,
        patient_orientation=("P", "F"),
        **edition.identity(_SERIES_NUMBER, "picture"),
    )
    capture.PatientOrientation = []  # The panels face different ways, and carry their own letters.
    capture.BodyPartExamined, capture.BurnedInAnnotation = "SPINE", "YES"
    capture.ImageComments = " ".join([RESEARCH, edition.verdict, *edition.spine.reasons, *edition.succession])
    if edition.previous:
        replaced = Dataset()
        replaced.ReferencedSOPClassUID = edition.previous.SOPClassUID
        replaced.ReferencedSOPInstanceUID = edition.previous.SOPInstanceUID
        capture.ReferencedImageSequence = [replaced]
    return capture
