"""Scans of clinical size and noise, simulated from the corpus's small ones, for speed.py.

python benchmarks/inputs.py $DATA CT ct-200.nii.gz 200

The second argument is CT, chest (another CT) or MR.
"""

import sys
from pathlib import Path

import nibabel
import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from spinemark import read_scan
from spinemark.core.files import atomic_write
from spinemark.geometry.resampling import oriented, rescaled

CT_CASE, CHEST_CASE, MR_CASE = "ct/r01-001.nii.gz", "ct/lidc-idri-0003.nii.gz", "mr/zukic-dzz-t2.nii.gz"


def noise_slice(rng):
    """A slice of unit-variance noise, slightly smoothed as by a reconstruction kernel."""
    noise = gaussian_filter(rng.standard_normal((512, 512), np.float32), 0.6)
    return noise / noise.std()


def enlarged(scan, axis, count, rng, noise):
    """Resample a scan to `count` noisy 512×512 slices along `axis`. Return the voxels and their affine."""
    order = [*(other for other in range(3) if other != axis), axis]
    spacing_mm = scan.grid.spacing_mm.copy()
    spacing_mm[axis] *= scan.grid.shape[axis] / count
    scan = rescaled(scan, spacing_mm)
    planes, affine = scan.voxels.transpose(order), scan.voxel_to_lps[:, [*order, 3]]
    zoom = np.diag([*(np.array(planes.shape[:2]) - 1) / 511, 1, 1])
    coordinates = np.indices((512, 512)) * zoom.diagonal()[:2, None, None]
    # The same noise comes back only every 16 slices, which is beyond a compressor's window.
    noise_slices = [noise * noise_slice(rng) for _ in range(16)]
    voxels = np.empty((512, 512, count), np.int16, order="F")
    for k in range(count):
        plane = map_coordinates(planes[..., k], coordinates, order=1, mode="nearest")
        voxels[..., k] = plane + np.roll(noise_slices[k % 16], rng.integers(512, size=2), (0, 1))
    return voxels, affine @ zoom


def main(data, kind, path, slices):
    rng = np.random.default_rng(0)
    if kind != "MR":
        scan = oriented(read_scan(Path(data, CHEST_CASE if kind == "chest" else CT_CASE)))
        voxels, affine = enlarged(scan, 2, int(slices), rng, noise=15)
        np.maximum(voxels, -1024, out=voxels)
    else:
        scan = oriented(read_scan(Path(data, MR_CASE)))
        voxels, affine = enlarged(scan.with_voxels(scan.voxels * np.float32(8)), 0, 15, rng, noise=20)
        np.abs(voxels, out=voxels)
    with atomic_write(Path(path)) as partial:
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1, -1, 1, 1]) @ affine), partial)


if __name__ == "__main__":
    main(*sys.argv[1:])
