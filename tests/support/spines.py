"""Spines built from given names and centres, and small scans to go with them."""

import zlib

import numpy as np

from spinemark.scan import Scan, Source
from spinemark.spine import Evidence, ScanRecord, Spine, Status, Vertebra

LUMBAR_RUN = ("L1", "L2", "L3", "L4", "L5")
CENTERS = tuple((2.0 + n, -3.0 + 2 * n, 60.0 - 30 * n) for n in range(5))


def column_scan(affine=None, shape=(40, 44, 84), modality="CT", path=None, marrow=150, dicom=None):
    """Soft tissue with a ball of marrow at each of `CENTERS`, on a grid centred on the origin."""
    affine = np.diag([2.0, 2.0, 2.0, 1.0]) if affine is None else np.array(affine, float)
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    scan = Scan(np.full(shape, -50, np.int16), affine, modality)
    for center in CENTERS:
        paint(scan, center, 12, marrow)
    return Scan(scan.voxels, affine, modality, Source(scan.grid, path, dicom))


def paint(scan, center, radius_mm, value):
    points = scan.grid.to_lps(np.moveaxis(np.indices(scan.grid.shape), 0, -1))
    scan.voxels[((points - center) ** 2).sum(axis=-1) <= radius_mm**2] = value


def spine_on(scan, levels=LUMBAR_RUN, centers=CENTERS, *, corners=None, probability=0.99, **fields):
    """A result for `scan`. Other keywords are the spine's own fields."""
    grid, path = scan.source.grid, scan.source.path
    centers = np.array(centers, float).reshape(-1, 3)[: len(levels)]
    discs = [*map(tuple, ((centers[:-1] + centers[1:]) / 2).tolist()), None]
    vertebrae = tuple(
        Vertebra(
            level,
            tuple(centers[n].tolist()),
            tuple(grid.to_voxel(centers[n]).tolist()),
            probability,
            False,
            Evidence(6.0, (0.0,) * 26, disc_below=discs[n]),
            None
            if corners is None or corners[n] is None
            else tuple(map(tuple, np.array(corners[n]).tolist())),
        )
        for n, level in enumerate(levels)
    )
    fingerprint = f"{zlib.crc32(scan.voxels.tobytes()):08x}"
    record = ScanRecord(
        path and path.name, fingerprint, grid.shape, tuple(map(tuple, grid.voxel_to_lps.tolist()))
    )
    status = Status.OK if vertebrae else Status.NO_SPINE
    defaults = {"status": status, "reasons": (), "method": "net", "model": "sha256:0", "scan": record}
    return Spine(**defaults | fields, modality=scan.modality, vertebrae=vertebrae)
