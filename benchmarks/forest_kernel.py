"""Time the forest's kernels against scikit-learn's, on one thread and the same points. Prints Markdown.

    python benchmarks/forest_kernel.py [--points N] [--trees N]

scikit-learn needs every feature computed beforehand, and tries every threshold. Ours tries a few in training,
and in prediction reads only the features on a point's path, directly from the integral volume.
"""

import argparse
import time

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from spinemark.cases.phantom import ct_phantom
from spinemark.geometry.resampling import upright
from spinemark.methods.forest import features
from spinemark.methods.forest.integral import IntegralVolume
from spinemark.methods.forest.parameters import SPACING_MM, Parameters
from spinemark.methods.forest.training import dense_labels, feature_pool
from spinemark.methods.forest.training.classification import ClassificationLearner
from spinemark.methods.forest.training.sampling import TrainingVolume
from spinemark.methods.forest.trees import Forest, ForestEvaluator

PAPER = Parameters()
LEARNER = ClassificationLearner(PAPER, np.ones(PAPER.levels))


def timed(function):
    """Call a function, and return its result and the CPU seconds that it took."""
    started = time.process_time()
    return function(), time.process_time() - started


def sample(seed, pool, count, rng):
    """Return a phantom's volume, voxels in it, their classes, their features, and the features' seconds."""
    case = ct_phantom(seed)
    volume = upright(case.scan, SPACING_MM)
    points = LEARNER.sample_voxels(TrainingVolume(case, margin=1), count, rng)
    points = points[np.lexsort(points.T)]
    integral = IntegralVolume.from_voxels(volume.voxels, features.required_margin(pool))
    table = np.empty((count, len(pool)), np.uint8)
    boxes, pairs = features.distinct_boxes(pool)
    arguments = integral.sums, integral.flat_indices(points), *features.box_lookups(boxes, integral), pairs
    _, seconds = timed(lambda: features.fill_feature_table(*arguments, table))
    classes = dense_labels.hard_labels(volume.grid.to_lps(points), case.labels, PAPER).astype(np.uint8)
    return volume, points, classes, table, seconds


def compare(count, trees):
    """Return each library's seconds to grow, to precompute features and to predict, and its accuracy."""
    rng = np.random.default_rng(0)
    pool = feature_pool.draw_pool(PAPER, rng)
    _, _, classes, table, _ = sample(0, pool, count, rng)
    volume, points, truth, test_table, tabulating = sample(1, pool, count, rng)

    grown, growing = timed(lambda: [LEARNER.grow(pool, table, classes, rng) for _ in range(trees)])
    forest = Forest(PAPER, grown)
    evaluator = ForestEvaluator(volume, grown, 1)
    levels, predicting = timed(lambda: evaluator.posterior(forest, points))
    correct = np.column_stack([levels, 1 - levels.sum(axis=1)]).argmax(axis=1) == truth
    rows = {"spinemark": (growing, 0, predicting, correct.mean())}

    reference = RandomForestClassifier(
        trees,
        criterion="entropy",
        max_depth=PAPER.depth,
        min_samples_split=PAPER.min_samples,
        max_features=PAPER.node_features,
        bootstrap=False,
        random_state=0,
    )
    table, test_table = np.asfortranarray(table, np.float32), test_table.astype(np.float32)
    _, growing = timed(lambda: reference.fit(table, classes))
    predicted, predicting = timed(lambda: reference.predict(test_table))
    return rows | {"scikit-learn": (growing, tabulating, predicting, np.mean(predicted == truth))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--points", type=int, default=20_000)
    parser.add_argument("--trees", type=int, default=PAPER.trees)
    options = parser.parse_args()
    compare(100, 1)  # Compiles the kernels.
    print(f"{options.trees} trees, {options.points:,} points, CPU seconds\n")
    print("| | Growing | Features beforehand | Predicting | Accuracy |\n|---|---|---|---|---|")
    for name, (growing, tabulating, predicting, correct) in compare(options.points, options.trees).items():
        print(f"| {name} | {growing:.2f} | {tabulating:.3f} | {predicting:.3f} | {correct:.1%} |")


if __name__ == "__main__":
    main()
