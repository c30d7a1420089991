"""The parameters of the forests. A model file stores them by field name, once for each forest."""

from dataclasses import dataclass

from spinemark.core.anatomy import REGULAR_LEVELS

BACKGROUND = len(REGULAR_LEVELS)
"""The index of the background class, which follows the 26 levels. It is the paper's label B."""
CLASSES = BACKGROUND + 1
SPACING_MM = 2.0
"""The isotropic voxel size to which a scan is resampled."""


@dataclass(frozen=True)
class Parameters:
    """One forest's parameters. Defaults up to `density_points` are the paper's; it gives no others."""

    trees: int = 20
    depth: int = 24
    min_samples: int = 8
    """A node with fewer training points is not split."""
    node_features: int = 200
    """How many features of the pool are tried at each node."""
    pool_features: int = 2000
    """How many random features each tree can choose from."""
    context_mm: float = 40.0
    """The greatest distance from a point to the centre of a feature's box."""
    levels: int = len(REGULAR_LEVELS)
    """The number of classes besides the background. With 1, all vertebrae are one class."""
    seeds: int = 50
    """How many starting points mean shift gets for each level."""
    density_points: int = 3000
    """N of equation 3, the paper's "few thousand"."""

    width_per_gap: float = 0.9
    """The square root of the bandwidth h, as a fraction of the distance between neighbouring levels.

    At 0.9 a dense label fills its vertebral body and reaches the pedicles, from where 4 cm of context
    include the ribs.
    """
    near_per_gap: float = 0.5
    """The standard deviation of most training points about a centre, as a fraction of the same distance."""
    mirrored: bool = False
    """Flip the features left to right at random in training. That hides the side of the aorta and heart."""
    spacing_mm: float = SPACING_MM
    seed_share: float = 0.25
    """Mean shift starts from points with at least this fraction of the level's highest probability."""
    box_mm: tuple[float, float] = (4.0, 40.0)
    """The shortest and the longest side of a feature's box."""
    locality: float = 0.2
    """The exponent of the boxes' random distance: 1/3 is uniform in volume, and 1 is uniform in distance."""
    thresholds: int = 8
    """How many thresholds are tried for each feature at a node."""
    tree_points: int = 200_000
    """The number of training points for each tree."""


FORESTS = {
    "levels": Parameters(),
    "bodies": Parameters(
        trees=10,
        pool_features=1000,
        levels=1,
        width_per_gap=0.36,
        near_per_gap=0.29,
        mirrored=True,
        box_mm=(3.0, 40.0),
        locality=0.9,
        tree_points=400_000,
    ),
}
"""The level forest is the paper's. The body forest only separates vertebral body centres from background."""
