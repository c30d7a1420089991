"""The `sc` format: the picture as a secondary capture, which every PACS shows."""

from dataclasses import replace
from functools import partial

import highdicom as hd
import numpy as np
from pydicom import Dataset

from spinemark.writing.dicom.instances import RESEARCH_NOTICE, NewInstance, encode_instance, reference_item
from spinemark.writing.inputs import EncoderInputs
from spinemark.writing.picture import annotate
from spinemark.writing.reformats import Reformats

_SERIES_NUMBER = 9002


def encode_capture(inputs: EncoderInputs) -> bytes:
    """The result's picture as a Secondary Capture Image."""
    reformats = inputs.cache.reformats
    assert reformats
    return encode_instance(
        inputs, "sc", partial(_capture, reformats=reformats), cache_copy=reformats.encode()
    )


def _capture(instance: NewInstance, reformats: Reformats) -> Dataset:
    # The input's name could be the patient's. Without it, nothing in the pixels identifies anyone.
    spine = instance.spine
    nameless = replace(spine, observations=replace(spine.observations, scan=replace(spine.scan, name=None)))
    picture = annotate(nameless, reformats, remarks=[RESEARCH_NOTICE, *instance.version_text])
    capture = hd.sc.SCImage(
        np.asarray(picture),
        "RGB",
        8,
        "PATIENT",
        instance.study_uid,
        patient_orientation=("P", "F"),
        **instance.series_attributes(_SERIES_NUMBER, "picture"),
    )
    capture.PatientOrientation = []  # The panels face different ways, and carry their own letters.
    capture.BodyPartExamined, capture.BurnedInAnnotation = "SPINE", "NO"
    capture.ImageComments = " ".join(instance.remarks)
    if previous := instance.previous:
        capture.ReferencedImageSequence = [reference_item(previous.class_uid, previous.instance_uid)]
    return capture
