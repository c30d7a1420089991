"""Growing a batch of trees from one pass over the cases, so that no scan has to stay in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from spinemark.cases import Case
from spinemark.cases.augment import augmented
from spinemark.cases.views import narrowed
from spinemark.labels import Labels
from spinemark.methods.forest import features
from spinemark.methods.forest.growing import grow_tree
from spinemark.methods.forest.parameters import SPACING_MM, Parameters
from spinemark.methods.forest.sampling import Specimen
from spinemark.methods.forest.trees import Tree
from spinemark.methods.kernels import in_threads
from spinemark.resampling import coarsened
from spinemark.scan import Modality, Scan

_REAL_SHARE, _NOISE_SHARE = 0.44, 0.01
"""Of a case's points. Augmented views have the rest."""
_POINTS_PER_VIEW = 1500
_MOST_AUGMENTED = 12


def grow_batch(
    recipes: Sequence[Parameters],
    cases: Sequence[Case],
    shares: np.ndarray,
    rng: np.random.Generator,
    threads: int,
    step: Callable[[], None],
) -> list[Tree]:
    """A tree for each recipe. Each case gives its share of the points. Each case and tree is a `step`."""
    pools = [features.draw_pool(recipe, rng) for recipe in recipes]
    tables = [np.empty((recipe.tree_points, recipe.pool_features), np.uint8) for recipe in recipes]
    classes = [np.empty(recipe.tree_points, np.uint8) for recipe in recipes]
    reach, starts = max(map(features.reach, pools)), np.append(0, np.cumsum(shares))
    case_rngs, tree_rngs = rng.spawn(len(cases)), rng.spawn(len(recipes))

    def sample(index: int) -> None:
        made = round(np.clip(shares[index] * recipes[0].tree_points / _POINTS_PER_VIEW, 1, _MOST_AUGMENTED))
        parts = np.cumsum([0, _REAL_SHARE, _NOISE_SHARE, *[(1 - _REAL_SHARE - _NOISE_SHARE) / made] * made])
        edges = np.interp(parts.round(9), (0, 1), starts[index : index + 2])
        for n, case in enumerate(_views(cases[index], made, case_rngs[index])):
            view = Specimen(case, reach)
            for pool, table, labels, recipe in zip(pools, tables, classes, recipes, strict=True):
                rows = slice(*np.rint(edges[n : n + 2] * len(table)).astype(int))
                labels[rows] = view.fill(pool, table[rows], recipe, case_rngs[index])
        step()

    def grow(n: int) -> Tree:
        tree = grow_tree(pools[n], tables[n], classes[n], recipes[n], tree_rngs[n])
        step()
        return tree

    in_threads(sample, np.flatnonzero(shares).tolist(), threads)
    return in_threads(grow, range(len(recipes)), threads)


def _views(case: Case, made: int, rng: np.random.Generator) -> Iterator[Case]:
    """The case whole, noise in its place, and `made` augmented views of its spine."""
    case = replace(case, scan=coarsened(case.scan, SPACING_MM))
    yield case
    yield replace(case, scan=_noise(rng), labels=Labels(()))
    if not case.labels.vertebrae:
        yield from [case] * made
        return
    # Augmenting is the slow part, and few points are drawn far from the spine.
    column = narrowed(case, np.ptp(case.labels.centers_lps[:, 0]) + 180, 90, 110)
    for _ in range(made):
        yield augmented(column, rng)


def _noise(rng: np.random.Generator) -> Scan:
    """Texture of any grain, level and contrast. Trees that never saw such a thing would find bodies in it."""
    texture = gaussian_filter(rng.standard_normal((40, 40, 40), np.float32), rng.exponential(1.5))
    hu = rng.uniform(-300, 700) + texture * (np.exp(rng.uniform(2, 6.5)) / texture.std())
    return Scan(hu, np.diag([*[SPACING_MM] * 3, 1]), Modality.CT)
