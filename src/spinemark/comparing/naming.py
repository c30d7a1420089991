"""One numbering for two matched results: which lends its names, and whether their counts conflict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from spinemark.core.anatomy import Landmark
from spinemark.core.doubts import Scope
from spinemark.core.edits import Action, BorrowedNames, Edit, Match, NameSource
from spinemark.core.spine import Spine, Status
from spinemark.numbering import resolve
from spinemark.numbering.graph import numberings_with

_LEVEL_AT = {Landmark.DENS: "C2", Landmark.FIRST_RIB: "T1", Landmark.LAST_RIB: "L1", Landmark.SACRUM: "S1"}
"""The name that each landmark gives, however many vertebrae the region above it has."""


@dataclass(frozen=True)
class SharedNumbering:
    """Two results after a comparison."""

    earlier: Spine
    later: Spine
    conflict: tuple[str, str] | None = None
    """If the counts disagree, one vertebra's name by the earlier scan's count and by the later's."""


def share_names(earlier: Spine, later: Spine, pairs: Sequence[tuple[int, int]]) -> SharedNumbering:
    """Give two results one numbering, through `resolve`. A result that a user has named keeps its names.

    Args:
        earlier: One result.
        later: The other.
        pairs: The index in each of every vertebra that they share. Without any, the results only lose what an
            earlier comparison of the two had given them.
    """
    first = _Count(_apart_from(earlier, later), [pair[0] for pair in pairs])
    second = _Count(_apart_from(later, earlier), [pair[1] for pair in pairs])
    conflict = _conflict(first, second)
    matches = _match(first, second, lends_on_tie=False), _match(second, first, lends_on_tie=True)
    return SharedNumbering(_recorded(earlier, matches[0]), _recorded(later, matches[1]), conflict)


@dataclass(frozen=True)
class _Count:
    """What one result says of the shared vertebrae, without the other."""

    spine: Spine
    shared: Sequence[int]

    @property
    def names(self) -> list[str | None]:
        return [self.spine.vertebrae[index].level for index in self.shared]

    @property
    def source(self) -> NameSource:
        spine = self.spine
        own = NameSource(spine.scan.name, spine.scan.fingerprint, spine.counted_from, bool(spine.corrections))
        return spine.named_from or own

    @property
    def has_basis(self) -> bool:
        """Whether the names are more than a guess."""
        return bool(self.source.corrected or self.source.counted_from or self.spine.counted_from)

    @property
    def is_firm(self) -> bool:
        return self.has_basis and not any(doubt.scope is Scope.COUNT for doubt in self.spine.doubts)

    @property
    def probability(self) -> float:
        named = [vertebra for index in self.shared if (vertebra := self.spine.vertebrae[index]).level]
        return min((vertebra.probability for vertebra in named), default=0.0)

    @property
    def rank(self) -> tuple[float, ...]:
        """The count with the higher rank names both. Of two firm ones it is that from the higher landmark,
        because a variant shows at the lower end of its region."""
        from_head = [-list(Landmark).index(each) for each in self.source.counted_from if self.is_firm]
        return (
            bool(self.spine.corrections),
            self.source.corrected,
            self.is_firm,
            self.has_basis,
            max(from_head, default=-len(Landmark)),
            self.spine.status is Status.OK,
            self.probability,
        )


def _apart_from(spine: Spine, other: Spine) -> Spine:
    """A result without what came from the other scan, even through a third, so that none is circular."""

    def is_from_other(match: Match) -> bool:
        return other.scan.fingerprint in (match.other, match.names and match.names.source.fingerprint)

    edits = [edit for edit in spine.edits if not (edit.match and is_from_other(edit.match))]
    return spine if len(edits) == len(spine.edits) else resolve(spine.observations, edits)


def _conflict(own: _Count, other: _Count) -> tuple[str, str] | None:
    if not (own.has_basis and other.has_basis):
        return None
    names = zip(own.names, other.names, strict=True)
    return next(((one, another) for one, another in names if one and another and one != another), None)


def _match(own: _Count, other: _Count, *, lends_on_tie: bool) -> Match:
    """What the other count means for one result."""
    fingerprint = other.spine.scan.fingerprint
    if own.spine.corrections or not any(other.names):
        return Match(fingerprint)
    is_outranked = other.rank > own.rank or (other.rank == own.rank and lends_on_tie)
    is_surer = (other.has_basis and not own.has_basis) or (
        other.spine.status is Status.OK and not own.is_firm
    )
    gains = own.names != other.names or is_surer
    borrows = is_outranked and gains
    # A count that is itself in doubt casts none on a firm one.
    conflict = _conflict(own, other) if borrows or other.is_firm else None
    return Match(fingerprint, _borrowed(own, other) if borrows else None, conflict)


def _borrowed(own: _Count, lender: _Count) -> BorrowedNames | None:
    """The lender's names and, if a variant spine can have both, those of the result's own landmarks."""
    vertebrae = own.spine.vertebrae
    lent = {index: name for index, name in zip(own.shared, lender.names, strict=True) if name}
    at_landmarks = {_LEVEL_AT[landmark] for landmark in own.spine.counted_from}
    anchors = {n: v.level for n, v in enumerate(vertebrae) if v.level and v.level in at_landmarks}
    for names in (anchors | lent, lent):
        if numberings_with(len(vertebrae), names):
            levels = tuple((vertebrae[index].id, name) for index, name in sorted(names.items()))
            return BorrowedNames(levels, lender.source, lender.probability, lender.spine.status is Status.OK)
    return None


def _recorded(spine: Spine, match: Match) -> Spine:
    """The result with a match in its log, unless that would say nothing new."""
    earlier_matches = [edit.match for edit in spine.edits if edit.match and edit.match.other == match.other]
    if match == (earlier_matches[-1] if earlier_matches else Match(match.other)):
        return spine
    return resolve(spine.observations, (*spine.edits, Edit(Action.MATCH, match=match)))
