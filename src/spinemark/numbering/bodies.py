"""The candidates that the chain chose, with the bodies that it missed put in, and their discs and edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinemark.candidates import Candidates
from spinemark.centerline import Centerline, local_gaps_mm
from spinemark.numbering.chain import Link, relative
from spinemark.scan import Grid, Modality
from spinemark.spine import Evidence, Point, Vertebra


@dataclass(frozen=True, eq=False)
class Bodies:
    """The vertebrae of a spine, head to foot, not yet named."""

    candidates: Candidates
    places: np.ndarray
    """(n,) each body's place on the path: a fraction for one that is inferred."""
    path: np.ndarray
    """The indices of the candidates on the path."""

    @classmethod
    def along(cls, candidates: Candidates, path: Sequence[Link]) -> Bodies:
        places = [
            rank - missed / (link.missed_above + 1)
            for rank, link in enumerate(path)
            for missed in range(link.missed_above, -1, -1)
        ]
        return cls(candidates, np.array(places), np.array([link.candidate for link in path]))

    def __len__(self) -> int:
        return len(self.places)

    @property
    def inferred(self) -> np.ndarray:
        return self.places % 1 > 0

    @property
    def centers_lps(self) -> np.ndarray:
        return self._between(self.candidates.centers_lps)

    @property
    def presence(self) -> np.ndarray:
        return np.where(self.inferred, 0, self._between(self.candidates.presence))

    @property
    def level_evidence(self) -> np.ndarray:
        return np.where(self.inferred[:, None], 0, self._between(relative(self.candidates.level_evidence)))

    @property
    def corners_lps(self) -> np.ndarray | None:
        corners = self.candidates.corners_lps
        return None if corners is None else self._between(corners)

    def at_edge(self, modality: Modality) -> np.ndarray:
        """Which bodies the image cuts. An MR stack is often narrower than a body: its sides do not count."""
        centers, view = self.centers_lps, self.candidates.view
        line = Centerline(centers)
        half_sizes = (
            line.axes(line.arcs_of(centers))
            * (local_gaps_mm(centers)[:, None] * (0.36, 0.45, 0.5))[..., None]
        )
        depths = view.depth_mm(centers[:, None] + np.concatenate([half_sizes, -half_sizes], axis=1))
        if modality is Modality.MR:
            depths = np.delete(depths, np.abs(view.voxel_to_lps[0, :3] / view.spacing_mm).argmax(), axis=2)
        return depths.min(axis=(1, 2)) < 0

    def discs_lps(self) -> np.ndarray:
        """The disc below each body but the last: as seen, or between the end plates, or midway."""
        centers, corners, seen = self.centers_lps, self.corners_lps, self.candidates.discs_lps
        discs = (centers[:-1] + centers[1:]) / 2
        if corners is not None:
            discs = (corners[:-1, 2:].mean(axis=1) + corners[1:, :2].mean(axis=1)) / 2
        if seen is not None and len(seen) and len(discs):
            distances = np.linalg.norm(discs[:, None] - seen, axis=2)
            close = distances.min(axis=1) < 0.3 * np.linalg.norm(np.diff(centers, axis=0), axis=1)
            discs[close] = seen[distances.argmin(axis=1)][close]
        return discs

    def has_disc_below(self, index: int) -> bool:
        """Whether the method saw a disc at a body's lower end plate."""
        corners, seen = self.corners_lps, self.candidates.discs_lps
        if corners is None or seen is None:
            return False
        height_mm = np.linalg.norm(corners[index, 0] - corners[index, 3])
        return bool((np.linalg.norm(seen - corners[index, 2:].mean(axis=0), axis=1) < 0.45 * height_mm).any())

    def named(
        self, names: Sequence[str | None], probabilities: np.ndarray, modality: Modality, file_grid: Grid
    ) -> tuple[Vertebra, ...]:
        centers, corners, at_edge = self.centers_lps, self.corners_lps, self.at_edge(modality)
        presence, evidence, discs = self.presence, self.level_evidence, [*map(_point, self.discs_lps()), None]
        return tuple(
            Vertebra(
                name,
                _point(centers[n]),
                _point(file_grid.to_voxel(centers[n]), places=3),
                round(float(probabilities[n]), 4),
                bool(at_edge[n]),
                Evidence(
                    round(float(presence[n]), 2),
                    tuple(evidence[n].round(2).tolist()),
                    bool(self.inferred[n]),
                    discs[n],
                ),
                None if corners is None else tuple(map(_point, corners[n])),
            )
            for n, name in enumerate(names)
        )

    def _between(self, values: np.ndarray) -> np.ndarray:
        """Per-candidate values for each body, interpolated for an inferred one."""
        upper, lower = (values[self.path[side(self.places).astype(int)]] for side in (np.floor, np.ceil))
        return upper + (lower - upper) * (self.places % 1).reshape(-1, *[1] * (values.ndim - 1))


def _point(vector: np.ndarray, places: int = 2) -> Point:
    x, y, z = vector.round(places).tolist()
    return x, y, z
