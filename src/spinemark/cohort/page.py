"""The review page: one HTML file that holds its data, and shows the pictures' backdrops from beside it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from spinemark.cohort.versions import revision_of
from spinemark.errors import LabelError
from spinemark.numbering.graph import variants_in, whole_spines
from spinemark.spine import Spine
from spinemark.store import STATE, Store
from spinemark.writing.backdrop import Backdrop
from spinemark.writing.picture import SURE_PROBABILITY

BACKDROPS = f"{STATE}/backdrops"


class Page:
    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.folder
        self._scans: list[str] = []
        self._backdrops: set[str] = set()

    def add(self, row: Mapping[str, Any], spine: Spine | None) -> None:
        """Add a scan by its row of `scans.csv`."""
        scan = {
            **row,
            "reasons": [row["reasons"]] if row.get("reasons") else [],
            "levels": [],
            "numberings": [],
        }
        if spine is not None:
            found = tuple(vertebra.level for vertebra in spine)
            numberings = [(found, None if spine.corrections else row["least_probability"])]
            numberings += [(other.levels, round(other.probability, 3)) for other in spine.alternatives]
            scan |= {
                "reasons": spine.reasons,
                "version": revision_of(spine),
                "levels": found,
                "probabilities": [round(vertebra.probability, 3) for vertebra in spine],
                "numberings": [[names, chance, variants_in(names)] for names, chance in numberings],
                "picture": self._picture((self._folder / row["result"]).with_suffix(".png"), spine),
            }
        self._scans.append(htmlsafe_json_dumps(scan, separators=(",", ":")))

    def render(self, identity: str) -> bytes:
        """`identity` keeps apart the decisions of cohorts that one browser opens."""
        environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
        cohort = {
            "identity": identity,
            "wholeSpines": whole_spines(),
            "sure": SURE_PROBABILITY,
            "backdrops": BACKDROPS,
        }
        template = environment.get_template("review.html")
        page = template.render(title=self._folder.resolve().name, cohort=cohort, scans=self._scans)
        return page.encode(errors="backslashreplace")

    def remove_unused_backdrops(self) -> None:
        for path in (self._folder / BACKDROPS).glob("*.jpg"):
            if path.name not in self._backdrops:
                path.unlink()

    def _picture(self, png: Path, spine: Spine) -> dict[str, Any] | None:
        """A page opened from disk cannot read the backdrop inside a PNG, so it gets a copy."""
        try:
            backdrop = Backdrop.read(png)
        except LabelError:
            return None
        # Named by its content, so that a browser never shows an old one from its cache.
        path = self._folder / BACKDROPS / f"{hashlib.sha256(backdrop.jpeg).hexdigest()[:20]}.jpg"
        self._backdrops.add(path.name)
        if not path.exists():
            self._store.commit({path: backdrop.jpeg})
        points = backdrop.project([vertebra.center for vertebra in spine]).round().astype(int).tolist()
        views = [
            [view.title, view.sides, view.left, view.width, round(view.px_per_mm, 2), centers]
            for view, centers in zip(backdrop.views, points, strict=True)
        ]
        return {"file": path.name, "size": backdrop.size, "views": views}
