"""Making one piece of a bone's mask: stray pieces are dropped, and those that nearly touch are joined."""

from collections.abc import Iterator

import numpy as np
import scipy

from spinemark.segmentation.boxes import Box, grown

_SMALL_GAP_MM = 3.0
"""A thin lamina or process that the voxels miss leaves a gap of about this length."""
_WIDEST_GAP_MM = 10.0
"""A defect of the pars, or the streaks of a pedicle screw, may part the whole arch from the body by this."""
_LARGE_SHARE = 0.05
"""Of the largest piece. A whole arch is several times this."""
_SMALLEST_PIECE_MM3 = 25.0


def largest_piece(voxels: np.ndarray) -> np.ndarray:
    """The largest face-connected piece of a boolean array."""
    labels, count = scipy.ndimage.label(voxels)
    return voxels if count < 2 else labels == np.bincount(labels[voxels]).argmax()


def without_strays(bone: np.ndarray, spacing_mm: np.ndarray, at_edge: np.ndarray) -> np.ndarray:
    """The largest piece, with those that lie near it or that may be joined to it out of view.

    Args:
        bone: A boolean mask.
        spacing_mm: Its spacing, (3,).
        at_edge: Which voxels lie at the edge of what the scan shows.
    """
    kept = bone.copy()
    for box, piece, path in _minor_pieces(bone, spacing_mm):
        if _is_speck(piece, spacing_mm) or (path is None and not at_edge[box][piece].any()):
            kept[box][piece] = False
    return kept


def joined(bone: np.ndarray, spacing_mm: np.ndarray, is_taken: np.ndarray) -> np.ndarray:
    """The mask with a thread of voxels from its largest piece to each piece near it, and without the rest.

    A piece at the edge of the array stays as it is, since its link may lie beyond. No thread runs through
    the voxels that `is_taken` marks.
    """
    result = bone.copy()
    at_edge = np.pad(np.zeros(np.maximum(np.subtract(bone.shape, 2), 0), bool), 1, constant_values=True)
    at_edge = at_edge[tuple(map(slice, bone.shape))]
    for box, piece, path in _minor_pieces(bone, spacing_mm):
        if _is_speck(piece, spacing_mm):
            result[box][piece] = False
        elif path is not None and not is_taken[box][path].any():
            result[box][path] = True
        elif not at_edge[box][piece].any():
            result[box][piece] = False
    return result


def _is_speck(piece: np.ndarray, spacing_mm: np.ndarray) -> bool:
    return bool(np.count_nonzero(piece) * np.prod(spacing_mm) < _SMALLEST_PIECE_MM3)


def _minor_pieces(
    bone: np.ndarray, spacing_mm: np.ndarray
) -> Iterator[tuple[Box, np.ndarray, tuple[np.ndarray, ...] | None]]:
    """Each piece but the largest, from large to small: a box, the piece in it, and a path if it is near.

    The path leads to the largest piece, or to one that is near that.
    """
    labels, count = scipy.ndimage.label(bone)
    if count < 2:
        return
    sizes, boxes = np.bincount(labels[bone]), scipy.ndimage.find_objects(labels)
    largest, *others = np.argsort(-sizes, kind="stable")[:count]
    is_linked = np.arange(count + 1) == largest
    for label in others:
        gap_mm = _WIDEST_GAP_MM if sizes[label] > _LARGE_SHARE * sizes[largest] else _SMALL_GAP_MM
        gap_mm += spacing_mm.max()
        box = grown(boxes[label - 1], int(gap_mm / spacing_mm.min()) + 1, bone.shape)
        piece, linked = labels[box] == label, is_linked[labels[box]]
        path = None
        if linked.any() and not _is_speck(piece, spacing_mm):
            distances, nearest = scipy.ndimage.distance_transform_edt(
                ~linked, spacing_mm, return_indices=True
            )
            start = np.argwhere(piece)[distances[piece].argmin()]
            if distances[tuple(start)] <= gap_mm:
                path, is_linked[label] = _face_path(start, nearest[:, *start]), True
        yield box, piece, path


def _face_path(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, ...]:
    """The indices of a straight run of voxels from `start` to `end`, each sharing a face with the next."""
    counts = np.abs(end - start)
    axes = np.repeat(np.arange(3), counts)
    times = np.concatenate([(np.arange(count) + 0.5) / max(count, 1) for count in counts])
    steps = np.diag(np.sign(end - start))[axes[np.argsort(times, kind="stable")]]
    return tuple((start + steps.cumsum(axis=0)).T)
