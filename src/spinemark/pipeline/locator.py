"""The way through: read a scan, observe it, resolve the observations, measure the bodies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from spinemark.core.anatomy import parse_level
from spinemark.core.candidates import Candidates
from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Spine
from spinemark.core.threads import one_blas_thread
from spinemark.errors import NotSagittalError
from spinemark.geometry.field_of_view import padded_with_air
from spinemark.geometry.resampling import oriented
from spinemark.measures.shading import without_shading
from spinemark.methods import Detector
from spinemark.networks.model_file import Model
from spinemark.networks.roles import Role
from spinemark.numbering import edit_requests, resolve
from spinemark.pipeline.corrections import checked_point
from spinemark.pipeline.measuring import measure
from spinemark.pipeline.models import ModelSet, ModelSources
from spinemark.pipeline.observing import observe
from spinemark.reading import read_scan
from spinemark.reading.modality import rescale_to_approximate_hu

Anchors = Mapping[str, Sequence[float]]

_COARSEST_RESLICED_MM = 3.0
"""In a sagittal reformat of MR slices this far apart, a disc is only one to three slices high."""
_MIN_SLICE_ANISOTROPY = 1.5
"""An axis runs across the slices only if its spacing is this many times that from left to right."""


class Locator:
    """Finds, names and measures vertebrae with one method. Keep it for many scans: it loads each model once.

    Args:
        method: `net`, `forest`, `forest-paper`, `regression` or `hog`. By default that of `model`, or `net`.
        model: A model file, or several, each in place of the shipped one of its role and modality.
        threads: The most threads to use. By default, all cores.
        segment: False saves the time that the masks take, and leaves out the measures that need them.

    Raises:
        ModelError: A model file cannot be loaded.
        UsageError: The method is unknown, or the model is for another.
    """

    def __init__(
        self,
        method: str | None = None,
        model: ModelSources = None,
        threads: int | None = None,
        *,
        segment: bool = True,
    ) -> None:
        self.models = ModelSet(method, model, threads)
        self.method = self.models.method
        self._segments = segment

    def locate(
        self,
        source: object,
        *,
        modality: Modality | str | None = None,
        series: str | None = None,
        anchors: Anchors | None = None,
    ) -> Spine:
        """Find, name and measure the vertebrae in one scan.

        Args:
            source: Whatever `read_scan` reads: a file, a DICOM folder, or images in memory.
            modality: `ct` or `mr`, in place of what the file or its intensities say.
            series: The DICOM series to take.
            anchors: Levels that are known, each with a point in its vertebral body in LPS mm.

        Returns:
            The result. Check its `status` before you trust a name.

        Raises:
            ScanError: The scan cannot be read, or is not one that the method works on.
            CorrectionError: No spine fits the anchors.
        """
        points = {
            parse_level(level): checked_point(at, f"The anchor for {level}")
            for level, at in (anchors or {}).items()
        }
        scan = read_scan(source, modality=modality, series=series)
        spine = self._number(scan, scan)
        if not spine.vertebrae and (evened := without_shading(scan)):
            spine = self._number(scan, evened)
        with one_blas_thread():
            spine = measure(spine, scan, self.models, segment=self._segments)
            if points:
                anchored = edit_requests.apply_edits(spine, edit_requests.from_anchors(spine, points))
                spine = measure(anchored, scan, self.models, segment=self._segments)
        return spine

    def _number(self, scan: Scan, image: Scan) -> Spine:
        """Name the bodies that the detector sees in an image, which is the scan or a corrected copy of it."""
        observations = observe(scan, self.detect(image), self.method, self.model_for(scan.modality))
        detector = {Role.DETECTOR.value: self.models.record(Role.DETECTOR, scan.modality)}
        with one_blas_thread():
            return resolve(replace(observations, models=detector))

    def detect(self, scan: Scan) -> Candidates:
        """The possible vertebral bodies that the method sees, before anything is counted."""
        detector: Detector = self.models.runner(Role.DETECTOR, scan.modality)
        _check_sagittal(scan)
        with one_blas_thread():
            return detector.detect(padded_with_air(rescale_to_approximate_hu(scan)))

    def model_for(self, modality: Modality) -> Model:
        """The detector's model. Raises `ScanError` for a modality that it does not work on."""
        return self.models.model(Role.DETECTOR, modality)


def locate(
    source: object,
    *,
    method: str | None = None,
    model: ModelSources = None,
    modality: Modality | str | None = None,
    series: str | None = None,
    anchors: Anchors | None = None,
) -> Spine:
    """Find, name and measure the vertebrae in one scan. For many scans, keep a `Locator`.

    The arguments, the result and the errors are those of `Locator` and `Locator.locate`.
    """
    return Locator(method, model).locate(source, modality=modality, series=series, anchors=anchors)


def _check_sagittal(scan: Scan) -> None:
    """Refuse MR that cannot be seen from the side."""
    grid = oriented(scan).grid
    for axis, plane in ((2, "axial"), (1, "coronal")):
        spacing = grid.spacing_mm[axis]
        coarse = spacing >= _COARSEST_RESLICED_MM and spacing > _MIN_SLICE_ANISOTROPY * grid.spacing_mm[0]
        if scan.modality is Modality.MR and (coarse or grid.shape[axis] == 1):
            found = (
                f"a single {plane} slice"
                if grid.shape[axis] == 1
                else f"{plane}, with slices {spacing:.1f} mm apart"
            )
            raise NotSagittalError(
                f"This MR is {found}: too coarse to reslice to sagittal. Use the sagittal series."
            )
