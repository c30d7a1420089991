"""A row of a decisions file: what a reviewer wants a result to be. It holds the outcome, not the steps."""

from __future__ import annotations

import re
from dataclasses import dataclass

from spinemark.core.anatomy import parse_level
from spinemark.core.edits import Action
from spinemark.core.observations import Numbering, Point, point
from spinemark.core.spine import Spine, Status
from spinemark.errors import LabelError
from spinemark.numbering import edit_requests
from spinemark.pipeline.corrections import parse_grade
from spinemark.reading.tables import Row

KINDS = ACCEPT, RENAME, GRADE, REJECT, UNDO, REVERT = "accept", "rename", "grade", "reject", "undo", "revert"
_UNNAMED = "?"
_NUMBER = r"(-?\d{1,6}(?:\.\d+)?)"
_BODY = re.compile(rf"(\d{{1,9}}|new(?=@))(?:@{_NUMBER}/{_NUMBER}/{_NUMBER})?")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]")
_KEPT_AS_TEXT = re.compile(r"^'(?=\s*[=+@-])")


@dataclass(frozen=True)
class Decision:
    """One row, parsed."""

    kind: str
    levels: Numbering
    bodies: tuple[tuple[int | None, Point | None], ...]
    """Head to foot: each one's ID, or None for a new one, and any new place. Empty for no change."""
    reason: str
    grades: dict[str, int]
    """A reader's Genant grades, by the levels that the row gives."""

    @classmethod
    def of(cls, row: Row) -> Decision:
        """Raises `LabelError` or `UsageError` for a cell that cannot be read."""
        kind, names = row["decision"].lower(), row["levels"].replace(",", " ").split()
        if kind not in KINDS:
            raise LabelError(
                "The decision must be accept or rename, grade, reject, undo or revert, "
                f"but is {row['decision']!r}."
            )
        if kind == REJECT and not row["reason"]:
            raise LabelError("A rejection needs a reason, in the column reason.")
        if kind == REVERT and not row["version"]:  # Each run of the file would go back one more step.
            raise LabelError("The decision revert needs the column version. Without one, use undo.")
        levels = tuple(None if name == _UNNAMED else parse_level(name) for name in names)
        reason = " ".join(_CONTROL_CHARACTERS.sub(" ", _KEPT_AS_TEXT.sub("", row["reason"])).split())
        grades = _grades(row["grades"])
        if kind == GRADE and not grades:
            raise LabelError("The decision grade needs the column grades, with entries such as L1=0.")
        return cls(kind, levels, tuple(map(_body, row["bodies"].lower().split())), reason, grades)

    def holds_in(self, spine: Spine) -> bool:
        """Whether the result is as decided already."""
        is_rejected = spine.status is Status.REJECTED
        if self.kind in (UNDO, REVERT):
            return self.kind == UNDO
        if self.kind == REJECT:
            reasons = [edit.reason for edit in spine.edits if edit.action is Action.REJECT]
            return is_rejected and reasons[-1:] == [self.reason]
        given = edit_requests.reader_grades(spine)
        same_grades = all(
            level in spine and given.get(spine[level].id) == each for level, each in self.grades.items()
        )
        if self.kind == GRADE:
            return same_grades
        now = tuple(vertebra.level for vertebra in spine)
        same_names = self.levels == now or (self.kind == ACCEPT and not self.levels)
        same_bodies = not self.bodies or (
            len(self.bodies) == len(spine)
            and all(
                v.center == at if at else v.id == body
                for (body, at), v in zip(self.bodies, spine, strict=True)
            )
        )
        return spine.reviewed and not is_rejected and same_names and same_bodies and same_grades

    def applied_to(self, spine: Spine, name: str) -> Spine:
        """The result as decided. `name` is its file's, for the `LabelError` if the row does not fit it."""
        if self.holds_in(spine):
            return spine
        if self.kind == REJECT:
            return edit_requests.reject(spine, self.reason)
        if self.kind != GRADE:
            spine = self._accepted(spine, name)
        if absent := [level for level in self.grades if level not in spine]:
            raise LabelError(f"The row grades {absent[0]}, which {name} does not have.")
        return edit_requests.grade(spine, {spine[level].id: each for level, each in self.grades.items()})

    def _accepted(self, spine: Spine, name: str) -> Spine:
        now = tuple(vertebra.level for vertebra in spine)
        levels = self.levels or (now if self.kind == ACCEPT else ())
        if self.bodies:
            spine = edit_requests.apply_edits(spine, self._body_edits(spine, name))
        if len(levels) != len(spine):
            raise LabelError(f"{name} has {len(spine)} vertebrae, but levels has {len(levels)} names.")
        if self.kind == ACCEPT and levels != now:
            raise LabelError(f"The row accepts {name}, but has other levels. To change them, say rename.")
        return edit_requests.accept(spine, levels)

    def _body_edits(self, spine: Spine, name: str) -> edit_requests.EditRequest:
        centers = {vertebra.id: vertebra.center for vertebra in spine}
        listed = [body for body, _ in self.bodies if body is not None]
        request = edit_requests.EditRequest(remove=[body for body in centers if body not in listed])
        for body, center in self.bodies:
            if listed.count(body) > 1 or (body not in centers and center is None):  # type: ignore[arg-type]
                raise LabelError(f"The body {body} is not in {name}, or is listed twice.")
            # A body that the replaced decision had added is not in the result to which this one applies.
            if center and body not in centers:
                request.add.append((center, None))
            elif center and body and center != centers[body]:
                request.move[body] = center
        return request


def _body(text: str) -> tuple[int | None, Point | None]:
    if not (match := _BODY.fullmatch(text)):
        raise LabelError(f"{text!r:.40} is no body. Write its id, id@X/Y/Z to move it, or new@X/Y/Z.")
    name, *place = match.groups()
    return None if name == "new" else int(name), point(tuple(map(float, place))) if place[0] else None


def _grades(text: str) -> dict[str, int]:
    """From a cell such as `T12=0 L1=2`."""
    grades: dict[str, int] = {}
    for entry in re.sub(r"\s*=\s*", "=", text).replace(",", " ").replace(";", " ").split():
        level, has_grade, grade = entry.partition("=")
        if not has_grade or parse_level(level) in grades:
            raise LabelError(
                f"{entry!r:.40} is no grade, or the second for its level. Write each once, as L1=0."
            )
        grades[parse_level(level)] = parse_grade(grade)
    return grades
