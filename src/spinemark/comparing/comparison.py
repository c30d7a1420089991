"""The result of a comparison. Points are patient LPS millimetres, each in its own scan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from spinemark.core.observations import Heights, Point
from spinemark.core.scan import Modality
from spinemark.core.spine import Spine, Status, level_range, tags_of
from spinemark.writing import Written

Matrix = tuple[tuple[float, ...], ...]

PAIR_COLUMNS = (
    *("level", "earlier_level", "later_level"),
    *("earlier_x", "earlier_y", "earlier_z", "later_x", "later_y", "later_z"),
    *("height_change_mm", "front_change_mm", "middle_change_mm", "back_change_mm", "height_error_mm"),
    *("new_fracture", "height_note", "hu_change", "hu_note", "agreement"),
    *("status", "level_status", "reasons"),
)


class MatchStatus(StrEnum):
    """Whether a comparison's pairs and their changes can be used as they are."""

    OK = "ok"
    REVIEW = "review"
    NO_MATCH = "no_match"


@dataclass(frozen=True)
class Reason:
    """Why a comparison is not `ok`. Programs should go by the code: the sentence may change."""

    code: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Pair:
    """One vertebra that both scans show. A change is the later value minus the earlier."""

    level: str | None
    """None if it is unnamed, or if the two results name it differently."""
    earlier_center: Point
    later_center: Point
    height_change_mm: float | None
    """Of the height that shows a new fracture or, without one, of the height that has changed most."""
    new_fracture: bool | None
    """None where the heights cannot tell."""
    hu_change: float | None
    later_to_earlier: Matrix
    """The rigid 4×4 transform that takes this vertebra's points in the later scan to those in the earlier."""
    earlier_level: str | None
    later_level: str | None
    earlier_id: int
    later_id: int
    height_changes_mm: Heights | None
    """Anterior, middle and posterior."""
    height_error_mm: float | None
    """Of `height_change_mm`, from the errors of both scans."""
    height_note: str | None
    hu_note: str | None
    agreement: float | None
    """How alike the two images are. None if this vertebra has its nearest neighbour's transform."""

    @property
    def is_possible_fracture(self) -> bool:
        """Whether a loss of height was measured that the images can neither confirm nor rule out."""
        return self.new_fracture is None and self.height_change_mm is not None


@dataclass(frozen=True, repr=False)
class Comparison:
    """The vertebrae that two scans of one patient share, head to foot. `comparison["L1"]` looks one up."""

    status: MatchStatus
    doubts: tuple[Reason, ...]
    pairs: tuple[Pair, ...]
    earlier: Spine
    """The earlier scan's own result, with the names that both now have."""
    later: Spine
    written: Written | None = None
    """The files, if an output folder was given."""

    def __getitem__(self, level: str) -> Pair:
        for pair in self.pairs:
            if pair.level == str(level).upper():
                return pair
        raise KeyError(f"{level} is not in this comparison, which has {self.extent}.")

    def __contains__(self, level: object) -> bool:
        return any(pair.level == str(level).upper() for pair in self.pairs)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.pairs)

    def __repr__(self) -> str:
        return f"<Comparison {self.status}: {self.extent}>"

    @property
    def reasons(self) -> tuple[str, ...]:
        """The doubts' sentences."""
        return tuple(doubt.text for doubt in self.doubts)

    @property
    def level_status(self) -> MatchStatus:
        """`ok` if the levels are certain too. The right pairs can have a guessed or a doubtful numbering."""
        is_doubtful = self.earlier.status is not Status.OK or self.later.status is not Status.OK
        return MatchStatus.REVIEW if self.status is MatchStatus.OK and is_doubtful else self.status

    @property
    def notes(self) -> tuple[str, ...]:
        """For an `ok` comparison, why its levels are not certain, or else what their count assumes."""
        if self.status is not MatchStatus.OK:
            return ()
        if self.level_status is MatchStatus.OK:
            assumption = self.earlier.assumption
            return (assumption,) if assumption and assumption == self.later.assumption else ()
        # A result with borrowed names mostly repeats the doubts of their source.
        lenders = [s for s in (self.earlier, self.later) if s.status is not Status.OK and not s.named_from]
        reasons = dict.fromkeys(text for s in lenders or (self.earlier, self.later) for text in s.reasons)
        return (" ".join(["The pairs are certain, but their levels need a review.", *reasons]),)

    @property
    def fracture_summary(self) -> str:
        """The new fractures, the possible ones and the vertebrae that were not assessed, in sentences."""
        groups: dict[str, list[str]] = {"New fracture": [], "Possible new fracture": [], "Not assessed": []}
        new, possible, unassessed = groups.values()
        for tag, pair in zip(self.tags, self.pairs, strict=True):
            if pair.new_fracture:
                new.append(tag)
            elif pair.new_fracture is None:
                (possible if pair.is_possible_fracture else unassessed).append(tag)
        if self.pairs and len(unassessed) == len(self.pairs):
            return "No vertebra could be assessed for a new fracture."
        none_found = ["No new fracture was found."] if self.pairs and not (new or possible) else []
        return " ".join(none_found + [f"{name}: {', '.join(tags)}." for name, tags in groups.items() if tags])

    @property
    def hu_summary(self) -> str:
        """Between two CT scans, the `hu_note` of most pairs, such as that only one scan has contrast."""
        if self.earlier.modality is self.later.modality is Modality.CT:
            for note, count in Counter(pair.hu_note for pair in self.pairs).items():
                if note and count > len(self.pairs) / 2:
                    return f"HU change: {note}"
        return ""

    @property
    def tags(self) -> tuple[str, ...]:
        """Each pair's level, or its position such as `#3` if it has none."""
        return tags_of([pair.level for pair in self.pairs])

    @property
    def extent(self) -> str:
        """What was matched, such as `5 vertebrae in common, T8 to T12`."""
        if not self.pairs:
            return "no vertebrae in common"
        return f"{len(self.pairs)} vertebrae in common, {level_range([pair.level for pair in self.pairs])}"

    def to_records(self) -> list[dict[str, object]]:
        """The rows of the CSV file, as `pandas.DataFrame` takes them."""
        return [self._record(pair) for pair in self.pairs]

    def _record(self, pair: Pair) -> dict[str, object]:
        cells = vars(pair) | {
            "status": self.status.value,
            "level_status": self.level_status.value,
            "reasons": " ".join(self.reasons),
        }
        for n, (axis, height) in enumerate(zip("xyz", ("front", "middle", "back"), strict=True)):
            cells[f"earlier_{axis}"], cells[f"later_{axis}"] = pair.earlier_center[n], pair.later_center[n]
            cells[f"{height}_change_mm"] = pair.height_changes_mm and pair.height_changes_mm[n]
        return {column: cells[column] for column in PAIR_COLUMNS}
