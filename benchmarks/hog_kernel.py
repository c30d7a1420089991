"""Time the HOG kernel and the correlation against libraries that do the same, on one thread.

pip install scikit-image "opencv-python-headless<5"
python benchmarks/hog_kernel.py
"""

import timeit

import cv2
import numpy as np
from scipy.signal import fftconvolve
from skimage.feature import hog
from threadpoolctl import threadpool_limits

from spinemark.cases.phantom import mr_phantom
from spinemark.methods.hog.features import CELL, FEATURES, hog_features
from spinemark.methods.hog.search import correlate

SIDE = 512


def main() -> None:
    voxels = mr_phantom(slices=1, pixel_mm=0.45).scan.voxels[:, :SIDE, :SIDE]
    images = np.ascontiguousarray(voxels / voxels.max(), np.float32)
    grey = (255 * images[0]).astype(np.uint8)
    frames = np.array([[[(SIDE - 1) / 2] * 2, [1, 0], [0, 1]]])

    def ours() -> np.ndarray:
        return hog_features(images, np.zeros(1, np.int64), frames, SIDE // CELL, SIDE // CELL)[0]

    features = ours()
    template = np.random.default_rng(0).standard_normal((6, 8, FEATURES), np.float32)
    opencv = cv2.HOGDescriptor((SIDE, SIDE), (2 * CELL, 2 * CELL), (CELL, CELL), (CELL, CELL), 9)
    cv2.setNumThreads(1)
    rows = {
        "HOG: spinemark, 31 features, resampling included": ours,
        "HOG: OpenCV, 9 orientations in 2×2 blocks": lambda: opencv.compute(grey),
        "HOG: scikit-image, 9 orientations in 2×2 blocks": lambda: hog(images[0], cells_per_block=(2, 2)),
        "Correlation with 6×8 cells: spinemark": lambda: next(correlate(features, [template])),
        "Correlation with 6×8 cells: SciPy's FFT": lambda: fftconvolve(features, np.flip(template), "valid"),
    }
    print(f"| {SIDE}×{SIDE} slice | ms |\n|---|---|")
    with threadpool_limits(1):
        for name, run in rows.items():
            print(f"| {name} | {1000 * min(timeit.repeat(run, number=1, repeat=15)):.2f} |")


if __name__ == "__main__":
    main()
