"""A stand-in for the segmenter, so that what surrounds it is tested quickly and with known answers."""

import bisect
import threading
from collections import OrderedDict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from spinemark.core.masks import LogOdds, MissingMask
from spinemark.core.scan import Grid
from spinemark.networks.roles import Role
from spinemark.pipeline import masking
from spinemark.pipeline.measuring import measure
from spinemark.pipeline.models import ModelSet
from tests.support.spines import CENTERS, column_scan, spine_on
from tests.support.vertebrae import true_mask

_AT_ORIGIN = true_mask(0, np.zeros(3))


def schematic_mask(body, center, rotation=None):
    """The schematic vertebra of `tests.support.vertebrae` at a centre, turned about it by a 3×3 matrix."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = np.eye(3) if rotation is None else rotation, center
    moved = {
        name: LogOdds(Grid(field.grid.shape, motion @ field.grid.voxel_to_lps), field.values)
        for name, field in vars(_AT_ORIGIN).items()
        if isinstance(field, LogOdds)
    }
    step_lps = motion[:3, :3] @ _AT_ORIGIN.step_lps
    return replace(_AT_ORIGIN, body=body, center_lps=np.array(center), step_lps=step_lps, **moved)


def _stand_in(monkeypatch, segment_body):
    """It goes in front of the model sets, since some of those outlive a test."""
    stand_in, runner = SimpleNamespace(for_scan=lambda scan: segment_body), ModelSet.runner

    def runner_or_stand_in(self, role, modality):
        return stand_in if role is Role.SEGMENTER else runner(self, role, modality)

    monkeypatch.setattr(ModelSet, "runner", runner_or_stand_in)
    monkeypatch.setattr(masking, "_recent", OrderedDict())


def use_schematic_masks(monkeypatch):
    """Make every segmenter give schematic masks. Returns a sorted list that gains each body's ID."""
    segmented, lock = [], threading.Lock()

    def segment_body(body, frame):
        with lock:
            bisect.insort(segmented, body)
        return schematic_mask(body, frame.center_lps)

    _stand_in(monkeypatch, segment_body)
    return segmented


def use_no_masks(monkeypatch):
    """Make every segmenter give up at once, for tests in which masks play no part."""
    _stand_in(monkeypatch, lambda body, frame: MissingMask(body, frame.center_lps, "No mask."))


def forget_masks():
    """Empty the process's memory of masks, as if the next call were another command."""
    masking._recent.clear()


def wide_scan(affine=None, shape=(40, 72, 90), **keywords):
    """A `column_scan` that holds the schematic vertebrae whole, with their spinous processes."""
    return column_scan(affine, shape, **keywords)


def segmented_spine(scan, *arguments, **keywords):
    """`spine_on`, measured and segmented."""
    return measure(spine_on(scan, *arguments, **keywords), scan)


def centroid_lps(voxels, voxel_to_lps):
    return voxel_to_lps[:3] @ np.append(np.argwhere(voxels).mean(axis=0), 1)


def body_errors_mm(is_body_of, voxel_to_lps, keys):
    """How far from each of `CENTERS` the centroid of the voxels `is_body_of(key)` lies."""
    centroids = [centroid_lps(is_body_of(key), voxel_to_lps) for key in keys]
    return np.linalg.norm(np.subtract(centroids, CENTERS), axis=1)
