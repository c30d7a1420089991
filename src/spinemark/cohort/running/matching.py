"""Which record belongs to each input.

An input is first taken for the scan that last had its path or its name. But a record with a user's decision
goes by its scan's content: it follows that scan to any name, and is never given to another.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from spinemark.cohort.running.inputs import Input
from spinemark.cohort.running.journal import Record
from spinemark.pipeline.carrying import ScanIdentity

Matches = dict[int, Record]
"""By the input's place in the list."""


def match_by_name(scans: Sequence[Input], known: Sequence[Record]) -> Matches:
    """The record of each input that has one: first by its path, which says most, and then by its name."""
    matches: Matches = {}
    present_first = sorted(known, key=lambda record: record.state == "gone")

    def match(key_of: Callable[[Record], Hashable], keys_of: Callable[[Input], Iterable[Hashable]]) -> None:
        claimed = {record.stem for record in matches.values()}
        free = defaultdict(list)
        for record in present_first:
            if record.stem not in claimed:
                free[key_of(record)].append(record)
        for n, scan in enumerate(scans):
            if n not in matches and (records := next(filter(None, map(free.get, keys_of(scan))), None)):
                matches[n] = records.pop(0)

    match(
        lambda record: (record.source, record.input_name),
        lambda scan: ((path, scan.name) for path in scan.paths),
    )
    match(
        lambda record: (record.source, record.options.get("series")),
        lambda scan: ((path, scan.series) for path in scan.paths),
    )
    match(lambda record: record.input_name, lambda scan: [scan.name])
    return matches


def follow_decisions(
    by_name: Matches, identities: Mapping[int, ScanIdentity], decided: Sequence[Record]
) -> Matches:
    """The matches, once each decided record has gone to the input that holds its scan.

    Args:
        by_name: From `match_by_name`.
        identities: Of the inputs whose content is known. Any other keeps its record for now.
        decided: The records whose results hold a decision.
    """
    matches = {n: record for n, record in by_name.items() if n not in identities}
    held = {record.stem for record in matches.values()}
    free = {record.stem: record for record in decided if record.stem not in held}

    for is_match in (_has_same_voxels, _has_same_series):
        # Of two copies of a scan, the one that had the record keeps it.
        for n, identity in identities.items():
            own = by_name.get(n)
            if n not in matches and own and own.stem in free and is_match(identity, own):
                matches[n] = free.pop(own.stem)
        for n, identity in identities.items():
            matching = (each for each in free.values() if is_match(identity, each))
            if n not in matches and (found := next(matching, None)):
                matches[n] = free.pop(found.stem)

    decided_stems = {record.stem for record in decided}
    return {n: record for n, record in by_name.items() if record.stem not in decided_stems} | matches


def decided_copy_of(identity: ScanIdentity, decided: Iterable[Record]) -> Record | None:
    """A decided record of the same scan, or else of another version of it, whichever input that has."""
    related = [
        each for each in decided if _has_same_voxels(identity, each) or _has_same_series(identity, each)
    ]
    return min(related, key=lambda record: not _has_same_voxels(identity, record), default=None)


def _has_same_voxels(identity: ScanIdentity, record: Record) -> bool:
    return identity.fingerprint == record.fingerprint


def _has_same_series(identity: ScanIdentity, record: Record) -> bool:
    return bool(identity.series_uids and identity.series_uids & record.identity.series_uids)
