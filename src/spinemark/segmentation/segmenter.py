"""Running the segmenter on the bodies of a scan."""

from collections.abc import Callable, Mapping
from functools import partial

from spinemark.core.masks import BodyMask, MissingMask
from spinemark.core.scan import Modality, Scan
from spinemark.core.threads import thread_map
from spinemark.errors import ModelError
from spinemark.geometry.frames import VertebralFrame
from spinemark.networks.model_file import Model
from spinemark.networks.roles import SEGMENT
from spinemark.networks.runtime import Network
from spinemark.segmentation import layout
from spinemark.segmentation.crops import crop_of, working_scan
from spinemark.segmentation.decoding import decoded
from spinemark.segmentation.layout import Label

_BONE_BIAS = {Modality.CT: 0.6, Modality.MR: 0.0}
"""CT's reference masks take in voxels that are only partly bone. Without this, ours are about 6% smaller."""


class Segmenter:
    """A loaded model of `segment`, for one modality."""

    def __init__(
        self, model: Model, threads: int, *, average_mirrored: bool = False, bone_bias: float | None = None
    ) -> None:
        """Load a model.

        Args:
            model: A model of `segment`.
            threads: How many vertebrae to work on at once.
            average_mirrored: Also run each crop with left and right swapped, in twice the time.
            bone_bias: Log odds to add in favour of bone. 1 moves a surface outward by about 0.15 mm.
                By default, what suits the modality.

        Raises:
            ModelError: The model is not a segmenter, or is damaged.
        """
        if model.method != SEGMENT:
            raise ModelError(f"The model is one of {model.method}, but masks need one of segment.")
        self.model = model
        self._threads, self._average_mirrored = threads, average_mirrored
        self._bone_bias = _BONE_BIAS[model.modality] if bone_bias is None else bone_bias
        # Each thread takes whole vertebrae, which also shares out the work around the network.
        self._network = Network(model, layout.NETWORK, threads=1, keep_memory=True)

    def segment(self, scan: Scan, frames: Mapping[int, VertebralFrame]) -> dict[int, BodyMask | MissingMask]:
        """Segment some bodies. Each mask depends only on the scan and on that body's own frame.

        Args:
            scan: A scan of the model's modality.
            frames: The frame of each body that is to be segmented, by its ID.

        Returns:
            For each of those IDs the body's mask, or the reason that it has none.

        Raises:
            ModelError: The model is for the other modality.
        """
        segment_body = self.for_scan(scan)
        masks = thread_map(lambda body: segment_body(body, frames[body]), frames, self._threads)
        return dict(zip(frames, masks, strict=True))

    def for_scan(self, scan: Scan) -> Callable[[int, VertebralFrame], BodyMask | MissingMask]:
        """A function that segments one body of a scan, from its ID and its frame. Threads may share it.

        Raises:
            ModelError: The model is for the other modality.
        """
        if scan.modality is not self.model.modality:
            raise ModelError(f"The segmenter is for {self.model.modality}, but the scan is {scan.modality}.")
        return partial(self._segment_body, working_scan(scan))

    def _segment_body(self, scan: Scan, body: int, frame: VertebralFrame) -> BodyMask | MissingMask:
        crop = crop_of(scan, frame)
        if not crop.in_view.any():
            return MissingMask(body, frame.center_lps, "The vertebra lies outside the image.")
        logits = self._network(crop.channels[None])[0][0]
        if self._average_mirrored:
            mirrored = self._network(layout.mirrored_input(crop.channels, crop.modality)[None])[0][0]
            logits = (logits + layout.mirrored_output(mirrored, crop.modality)) / 2
        logits[Label.BODY : Label.OTHER_VERTEBRA + 1] += self._bone_bias
        return decoded(body, crop, logits)
