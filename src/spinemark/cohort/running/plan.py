"""Planning a run: each input's record, whether it is due, and where the outputs of a new one go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spinemark.cohort.running.identifiers import with_identifiers
from spinemark.cohort.running.inputs import Input
from spinemark.cohort.running.journal import Record
from spinemark.cohort.running.matching import Matches, decided_copy_of, follow_decisions, match_by_name
from spinemark.cohort.running.settings import Settings
from spinemark.core.file_names import claim_name, free_name
from spinemark.pipeline.carrying import ScanIdentity
from spinemark.reading.names import name_of
from spinemark.storage.result_files import ResultFiles, find_decided_results
from spinemark.writing.registry import RESULT

_RESERVED_STEMS = ("scans", "vertebrae", "index", "run", "audit")
"""Those of the cohort's own tables and page."""
LABEL_IMAGE = "This is a label image, such as a contour mask, not a scan. List it in a manifest to run it."
"""A record's reason for being skipped."""


@dataclass(frozen=True)
class Inspected:
    """A record, with what its result on disk says."""

    record: Record
    has_decision: bool
    is_up_to_date: bool
    """Its files are, for the options that it was last run with."""

    @classmethod
    def of(cls, record: Record, folder: Path) -> Inspected:
        files = ResultFiles.at(folder, record.result_stem)
        if not (record.result and files.stored):
            return cls(record, False, False)
        scan = files.stored.spine.scan
        record = replace(record, fingerprint=scan.fingerprint, series=scan.series or "")
        return cls(record, files.has_decision, files.is_up_to_date(record.output_options))

    def is_current(self, scan: Input, settings: Settings) -> bool:
        """Whether there is no work for the record, given that its input is unchanged."""
        record = self.record
        if record.error or _unordered(record.options) != _unordered(settings.options_for(scan)):
            return False
        if record.skipped == LABEL_IMAGE:
            return not scan.is_listed
        return bool(record.skipped) or (self.is_up_to_date and record.models in settings.digests.values())


@dataclass(frozen=True)
class Plan:
    records: list[Record]
    """One for each input, in their order, and then those of the scans that have gone."""
    decided: list[Record]
    """Those whose results hold a decision."""


def plan_run(
    scans: Sequence[Input],
    known: Sequence[Record],
    settings: Settings,
    folder: Path,
    identified: Mapping[int, ScanIdentity],
) -> Plan:
    """Match the inputs to their records, and mark those that are due.

    Args:
        scans: The inputs.
        known: The journal's records.
        settings: Those of this run.
        folder: The output folder.
        identified: Empty for a run's first round. For its second, the inputs that the first could not match
            without reading them, by their places. A scan that failed in the first is not tried again.
    """
    inspected = {
        record.stem: Inspected.of(record, folder) for record in known or _records_of_decisions(folder)
    }
    known = [each.record for each in inspected.values()]
    decided = [each.record for each in inspected.values() if each.has_decision]
    by_name = match_by_name(scans, known)
    unchanged = {n for n, record in by_name.items() if n not in identified and is_unchanged(scans[n], record)}
    identities = {n: ScanIdentity(by_name[n].fingerprint) for n in sorted(unchanged) if by_name[n].result}
    matches = follow_decisions(by_name, identities | dict(identified), decided)
    matched_stems = {record.stem for record in matches.values()}

    kept = {n: record for n, record in matches.items() if record is by_name.get(n)}
    stems = {*(record.stem.casefold() for record in known), *_RESERVED_STEMS}
    records = []
    for n, (scan, name) in enumerate(zip(scans, _names_for(scans, kept), strict=True)):
        record = matches.get(n) or Record(name, claim_name(scan.stem, stems))
        record = replace(record, name=name, found_as="" if name == scan.name else scan.name)
        if n in kept and n in unchanged and inspected[record.stem].is_current(scan, settings):
            records.append(with_identifiers(at_input(record, scan, settings), scan, settings.keep_ids))
        elif n in kept and identified and record.state == "done" and record.error:
            records.append(record)
        else:
            if n not in kept:
                record = replace(record, source=str(scan.path), signature="", content="")
            if n in identified and not (record.stem in inspected and inspected[record.stem].has_decision):
                lost = by_name[n] if n in by_name and by_name[n].stem not in matched_stems else None
                other = decided_copy_of(identified[n], decided) or lost
                record = replace(record, other_result=other.result if other else "")
            records.append(replace(record, state="due", identifiers={}))
    gone = [
        replace(record, state="gone", identifiers={}) for record in known if record.stem not in matched_stems
    ]
    return Plan([*records, *gone], decided)


def is_unchanged(scan: Input, record: Record) -> bool:
    """Whether an input has the content that it had when it was run. Only a file that was touched is read."""
    return bool(record.content) and (
        record.signature == scan.signature or record.content == scan.content_digest()
    )


def at_input(record: Record, scan: Input, settings: Settings) -> Record:
    """The record of a scan that needs no more work until its files or the options change."""
    return replace(
        record,
        state="done",
        source=str(scan.path),
        root=str(name_of(scan.source)),
        signature=scan.signature,
        options=settings.options_for(scan),
        other_result="",
    )


def _names_for(scans: Sequence[Input], kept: Matches) -> list[str]:
    """A manifest's case is the user's own name. Any other was ours, and a scan keeps the one that it has."""
    given = {scan.name for scan in scans if scan.is_named}
    names = {
        n: record.name for n, record in kept.items() if not scans[n].is_named and record.name not in given
    }
    taken = given | set(names.values())
    for n, scan in enumerate(scans):
        if n not in names:
            names[n] = scan.name if scan.is_named else free_name(scan.name, taken.__contains__)
            taken.add(names[n])
    return [names[n] for n in range(len(scans))]


def _records_of_decisions(folder: Path) -> list[Record]:
    """For a folder without a journal, such as a copy that left `.spinemark` behind."""
    records = []
    for files in find_decided_results(folder, recursive=True):
        assert files.stored
        name = (Path(files.stem).parent / (files.stored.spine.scan.name or Path(files.stem).name)).as_posix()
        records.append(Record(name, files.stem, "gone", result=f"{files.stem}{RESULT}"))
    return records


def _unordered(options: dict[str, Any]) -> dict[str, Any]:
    """What decides the files. The order of the extracts decides only which of them the table shows."""
    return {
        key: sorted(value) if isinstance(value, list) else value for key, value in options.items() if value
    }
