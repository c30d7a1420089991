"""Growing a batch of trees from one pass over the cases, so that no scan has to stay in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from spinemark.cases import Case
from spinemark.cases.augment import augmented
from spinemark.cases.views import narrowed, transformed
from spinemark.core.labels import Labels
from spinemark.core.scan import Modality, Scan
from spinemark.core.threads import thread_map
from spinemark.geometry.resampling import coarsened
from spinemark.methods.forest import features
from spinemark.methods.forest.parameters import SPACING_MM, Parameters
from spinemark.methods.forest.training.feature_pool import draw_pool
from spinemark.methods.forest.training.sampling import TrainingVolume, TreeLearner
from spinemark.methods.forest.trees import TreeStructure

_ORIGINAL_FRACTION = 0.44
"""The fraction of a case's points from the scan as it is. The rest come from noise and augmented copies."""
_POINTS_PER_AUGMENTATION = 2000
"""A case gets one augmented copy for so many of its points at 2 mm, and more of the cheaper, coarser ones."""
_MAX_AUGMENTATIONS = 12
_CROP_MARGIN_MM = 90
"""If the features need no more context, a scan is cropped to the spine, since augmenting is the slow part."""


def grow_batch(
    learners: Sequence[TreeLearner],
    cases: Sequence[Case],
    case_fractions: np.ndarray,
    rng: np.random.Generator,
    threads: int,
    on_progress: Callable[[], None],
    noise_fraction: float = 0.01,
) -> list[TreeStructure]:
    """Grow one tree for each learner.

    Args:
        learners: They share their voxel size and context.
        cases: The labelled scans.
        case_fractions: (cases,) the fraction of each tree's points that each case gives. They sum to 1.
        rng: The random generator.
        threads: The most threads to use. The trees do not depend on it.
        on_progress: Called after each case with a fraction above 0, and after each tree.
        noise_fraction: The fraction of the points that is drawn from random texture, as background.

    Returns:
        The trees, in the order of the learners.
    """
    settings = [learner.parameters for learner in learners]
    pools = [draw_pool(each, rng) for each in settings]
    pool_boxes = [features.distinct_boxes(pool) for pool in pools]
    tables = [np.empty((each.tree_points, each.pool_features), np.uint8) for each in settings]
    # Threads fill a table in any order, so each tree's targets are keyed by their first row.
    targets: list[dict[int, np.ndarray]] = [{} for _ in learners]
    margin = max(map(features.required_margin, pools))
    case_bounds = np.append(0, np.cumsum(case_fractions))
    points_per_augmentation = _POINTS_PER_AUGMENTATION * (SPACING_MM / settings[0].spacing_mm) ** 2
    case_rngs, tree_rngs = rng.spawn(len(cases)), rng.spawn(len(learners))

    def sample_case(index: int) -> None:
        case_points = case_fractions[index] * settings[0].tree_points
        augmentations = round(np.clip(case_points / points_per_augmentation, 1, _MAX_AUGMENTATIONS))
        # The rows of each variant of the case, as fractions of a table's length.
        bounds = np.interp(
            _variant_bounds(augmentations, noise_fraction), (0, 1), case_bounds[index : index + 2]
        )
        for n, variant in enumerate(_variants(cases[index], augmentations, settings[0], case_rngs[index])):
            volume = TrainingVolume(variant, margin, settings[0].spacing_mm)
            for boxes, table, tree_targets, learner in zip(
                pool_boxes, tables, targets, learners, strict=True
            ):
                start, stop = np.rint(bounds[n : n + 2] * len(table)).astype(int)
                if stop > start:
                    tree_targets[start] = volume.sample_into(
                        table[start:stop], *boxes, learner, case_rngs[index]
                    )
        on_progress()

    def grow(n: int) -> TreeStructure:
        tree_targets = np.concatenate([targets[n][start] for start in sorted(targets[n])])
        tree = learners[n].grow(pools[n], tables[n], tree_targets, tree_rngs[n])
        on_progress()
        return tree

    thread_map(sample_case, np.flatnonzero(case_fractions).tolist(), threads)
    return thread_map(grow, range(len(learners)), threads)


def _variant_bounds(augmentations: int, noise_fraction: float) -> np.ndarray:
    """Return the cumulative fractions of a case's points, from 0 to 1, in the order of `_variants`."""
    augmented_fraction = (1 - _ORIGINAL_FRACTION - noise_fraction) / augmentations
    return np.cumsum([0, _ORIGINAL_FRACTION, noise_fraction, *[augmented_fraction] * augmentations]).round(9)


def _variants(
    case: Case, augmentations: int, parameters: Parameters, rng: np.random.Generator
) -> Iterator[Case]:
    """Yield the case as it is, then a volume of noise, then so many augmented copies."""
    case = replace(case, scan=coarsened(case.scan, parameters.spacing_mm))
    yield case
    yield replace(case, scan=_noise_scan(rng), labels=Labels(()))
    if not case.labels.vertebrae:
        yield from [case] * augmentations
        return
    if parameters.context_mm <= _CROP_MARGIN_MM:
        width_mm = np.ptp(case.labels.centers_lps[:, 0]) + 2 * _CROP_MARGIN_MM
        case = narrowed(case, width_mm, _CROP_MARGIN_MM, 110)
    for _ in range(augmentations):
        variant = augmented(case, rng)
        # A left-right flip is undone, because the side of the aorta and the heart tells levels apart.
        is_flipped = np.linalg.det(variant.scan.voxel_to_lps) * np.linalg.det(case.scan.voxel_to_lps) < 0
        yield transformed(variant, np.diag([-1.0, 1, 1])) if is_flipped else variant


def _noise_scan(rng: np.random.Generator) -> Scan:
    """Make texture of random grain, mean and contrast. Trees that never saw any find vertebrae in it."""
    texture = gaussian_filter(rng.standard_normal((40, 40, 40), np.float32), rng.exponential(1.5))
    mean_hu, std_hu = rng.uniform(-300, 700), np.exp(rng.uniform(2, 6.5))
    return Scan(mean_hu + texture * (std_hu / texture.std()), np.diag([*[SPACING_MM] * 3, 1]), Modality.CT)
