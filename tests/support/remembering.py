"""Detecting and segmenting a scan only once, for tests that run the same one again and again."""

import hashlib

import pytest

from spinemark.pipeline.locator import Locator
from spinemark.segmentation.segmenter import Segmenter

_answers = {}


def _once(key, function, *arguments):
    if key not in _answers:
        _answers[key] = function(*arguments)
    return _answers[key]


def _key_of(scan, model):
    voxels = hashlib.sha256(scan.voxels.tobytes()).digest()
    return voxels, scan.voxel_to_lps.tobytes(), scan.modality, scan.doubts, model.digest


@pytest.fixture
def remembering(monkeypatch):
    """The real detector and segmenter, which give their first answer again for the same input."""
    detect, for_scan = Locator.detect, Segmenter.for_scan

    def detect_once(self, scan):
        return _once((self.method, _key_of(scan, self.model_for(scan.modality))), detect, self, scan)

    def for_scan_once(self, scan):
        shared, segment_body = _key_of(scan, self.model), for_scan(self, scan)

        def segment_once(body, frame):
            key = (shared, body, frame.center_lps.tobytes(), frame.axes.tobytes(), frame.size_mm)
            return _once(key, segment_body, body, frame)

        return segment_once

    monkeypatch.setattr(Locator, "detect", detect_once)
    monkeypatch.setattr(Segmenter, "for_scan", for_scan_once)
