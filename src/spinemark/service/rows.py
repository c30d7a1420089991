"""Bringing the row of one received study up to date."""

from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.cohort.running.identifiers import with_identifiers
from spinemark.cohort.running.inputs import Input
from spinemark.cohort.running.journal import Journal, Record
from spinemark.cohort.running.matching import decided_copy_of
from spinemark.cohort.running.plan import Inspected, is_unchanged
from spinemark.cohort.running.settings import Settings
from spinemark.cohort.running.tasks import Task, keys_of, process, stems_after
from spinemark.cohort.workers.isolation import CallLost, call_isolated
from spinemark.core.file_names import claim_name
from spinemark.pipeline.carrying import ScanIdentity
from spinemark.storage.outbox import announce

WORKER_OWNER = "service"


@dataclass(frozen=True)
class RowUpdate:
    record: Record
    was_due: bool
    superseded: Path | None = None
    """The inbox folder of the same images under an earlier spelling of the patient's name."""


def record_named(input_name: str, journal: Journal) -> Record | None:
    return next((each for each in journal.cohort if each.input_name == input_name), None)


def update_row(scan: Input, journal: Journal, settings: Settings, timeout_s: float) -> RowUpdate:
    """Run a received study unless its row is current, and note the outcome. The caller holds the lock."""
    record = record_named(scan.name, journal)
    if record is None:
        stem = claim_name(scan.stem, {stem.casefold() for stem in journal.records})
        record = Record(stem, stem, source=str(scan.path), found_as="" if stem == scan.name else scan.name)
    own = Inspected.of(record, journal.folder)
    if record.state == "done" and is_unchanged(scan, record) and own.is_current(scan, settings):
        return RowUpdate(record, was_due=False)

    def run(record: Record, watched: frozenset[str] | None) -> Record | ScanIdentity:
        task = Task(
            scan, record, settings, journal.folder, stems_after(record.stem, sorted(journal.records)), watched
        )
        try:
            return call_isolated(process, task, timeout_s, WORKER_OWNER)
        except CallLost as error:
            return task.failed(error)

    others = [each for each in journal.cohort if each.stem != record.stem]
    outcome, superseded = run(own.record, None if own.has_decision else keys_of(others)), None
    if isinstance(outcome, ScanIdentity):
        matched = _match(own.record, outcome, others, journal.folder)
        if matched.stem != record.stem:
            superseded = Path(matched.source).parent
            matched = replace(
                matched, found_as="" if matched.name == scan.name else scan.name, source=str(scan.path)
            )
            if record.stem in journal.records:
                journal.add(replace(record, state="gone", identifiers={}))
        outcome = run(matched, None)
    assert isinstance(outcome, Record)
    journal.add(with_identifiers(replace(outcome, identifiers={}), scan, settings.keep_ids))
    announce(journal.folder, outcome.result_stem)
    return RowUpdate(outcome, was_due=True, superseded=superseded)


def _match(own: Record, identity: ScanIdentity, others: list[Record], folder: Path) -> Record:
    """The record for a study that shares its images or its series with another row."""
    related = [each for each in others if identity.keys & each.identity.keys]
    for other in related:
        # The very images have come again, under another spelling of the patient's name or ID.
        if other.fingerprint == identity.fingerprint and identity.series_uids & other.identity.series_uids:
            return other
    decided = decided_copy_of(identity, [each for each in related if Inspected.of(each, folder).has_decision])
    return replace(own, other_result=decided.result if decided else "")
