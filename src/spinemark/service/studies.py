"""Processing the studies whose images have stopped arriving, one at a time, as rows of a cohort."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spinemark.cohort.review.overview import update_overview
from spinemark.cohort.running.journal import RECEIVED, Journal, Record
from spinemark.cohort.running.settings import Settings
from spinemark.errors import describe_failure
from spinemark.service.inbox import Arrival, Inbox
from spinemark.service.rows import record_named, update_row
from spinemark.storage.result_files import ResultFiles
from spinemark.storage.store import Store
from spinemark.writing.registry import ORIGINAL_IMAGE, RESULT
from spinemark.writing.result import load_result

log = logging.getLogger(__name__)

_RETRIES_S = (60, 600)
"""A study may have failed for lack of disk space or memory. After these retries it waits for a restart."""
_STALEST_OVERVIEW_S = 60
"""The tables are written when no study waits, and this often while some do."""
_SWEEP_S_PER_STUDY = 0.02
"""The pause between two sweeps of the inbox grows with it, so that on average they cost the same."""
_DEFERRED_RETRY_S = 5
"""How often a table that is open in another program is tried again."""


@dataclass(frozen=True)
class _LastLook:
    """How a study stood when it was last looked at."""

    latest_ns: int
    result: Path | None
    result_ns: int
    failures: int
    at_s: float


class Studies:
    """The service's main loop.

    Args:
        folder: The output folder.
        inbox: Its received images.
        settings: What to do with each study.
        report: Gets a line for each study.
        wait_s: How long a study must have been quiet.
        keep_s: How long its images are kept after the last came.
        timeout_s: Give up on a study that takes longer.
    """

    def __init__(
        self,
        folder: Path,
        inbox: Inbox,
        settings: Settings,
        report: Callable[[str], None],
        *,
        wait_s: float,
        keep_s: float,
        timeout_s: float,
    ) -> None:
        self._folder, self._inbox, self._settings, self._report = folder, inbox, settings, report
        self._wait_s, self._keep_s, self._timeout_s = wait_s, keep_s, timeout_s
        self._done: dict[Path, _LastLook] = {}
        self._waiting: dict[Path, Arrival] = {}
        self._journal: Journal | None = None
        self._stale_since: float | None = time.monotonic()
        self._next_sweep = self._next_recovery = 0.0

    def step(self) -> None:
        """Delete the images whose time has come, and process one study if any is due."""
        if time.monotonic() >= self._next_sweep:
            self._sweep()
        self._waiting |= {arrival.folder: arrival for arrival in self._inbox.take_changed()}
        quiet = [arrival for arrival in self._waiting.values() if _quiet_s(arrival) >= self._wait_s]
        if quiet:
            due = min(quiet, key=lambda arrival: arrival.latest_ns)
            del self._waiting[due.folder]
            if self._is_due(due):
                self._process(due)
        if self._stale_since and (not quiet or time.monotonic() - self._stale_since > _STALEST_OVERVIEW_S):
            self.write_overview()
        if time.monotonic() >= self._next_recovery:
            self._next_recovery = time.monotonic() + _DEFERRED_RETRY_S
            if Store(self._folder).has_unfinished_changes:
                with Store.open(self._folder):
                    pass

    def _sweep(self) -> None:
        """Go over the whole inbox, for what no new image announces: a retry, an edited result, an expiry."""
        arrivals = self._inbox.arrivals()
        self._next_sweep = time.monotonic() + _SWEEP_S_PER_STUDY * len(arrivals)
        for arrival in arrivals:
            if self._is_due(arrival):
                self._waiting[arrival.folder] = arrival
            elif _quiet_s(arrival) > self._keep_s and not self._retry_at(arrival):
                if result := self._done.pop(arrival.folder).result:
                    self._delete_copied_images(result.name.removesuffix(RESULT))
                self._waiting.pop(arrival.folder, None)
                self._inbox.delete(arrival)

    def mark_overview_stale(self) -> None:
        """Have the tables and the page written again. Any thread may call this."""
        self._stale_since = self._stale_since or time.monotonic()

    def delete_expired_copies(self, records: Iterable[Record]) -> None:
        """At the start: the copied images of studies whose own have gone, as release 0.2.0 left them."""
        for record in records:
            is_expired = (
                record.was_received and not (self._folder / RECEIVED / Path(record.root).name).exists()
            )
            if is_expired and record.options.get("extract"):
                self._delete_copied_images(record.result_stem)

    def _delete_copied_images(self, stem: str) -> None:
        """An extract's DICOM file is one of the received images. Deleting it needs no room on the disk."""
        files = ResultFiles.at(self._folder, stem)
        for output in files.outputs:
            if output.kind is ORIGINAL_IMAGE:
                files.path(output.suffix).unlink(missing_ok=True)
                self.mark_overview_stale()

    def write_overview(self) -> None:
        with Store.open(self._folder) as store:
            self._stale_since = None
            update_overview(self._journal_in(store))

    def _journal_in(self, store: Store) -> Journal:
        self._journal = Journal(store, self._journal)
        return self._journal

    def _is_due(self, arrival: Arrival) -> bool:
        """A result that has changed is looked at too, since it may have been edited by hand."""
        done = self._done.get(arrival.folder)
        if done is None or (done.latest_ns, done.result_ns) != (arrival.latest_ns, _changed_ns(done.result)):
            return True
        return 0 < self._retry_at(arrival) <= time.monotonic()

    def _retry_at(self, arrival: Arrival) -> float:
        done = self._done[arrival.folder]
        return done.at_s + _RETRIES_S[done.failures - 1] if 0 < done.failures <= len(_RETRIES_S) else 0

    def _process(self, arrival: Arrival) -> None:
        earlier = self._done.get(arrival.folder)
        with Store.open(self._folder) as store:
            try:
                record = self._update(arrival, self._journal_in(store))
            except Exception as error:
                log.warning("%s: %s", arrival.folder.name, describe_failure(error))
                record = Record("", "", error="Its row could not be written.")
            result = self._folder / record.result if record and record.result else None
            failures = earlier.failures if earlier and earlier.latest_ns == arrival.latest_ns else 0
            self._done[arrival.folder] = _LastLook(
                arrival.latest_ns,
                result,
                _changed_ns(result),
                failures + 1 if record and record.error else 0,
                time.monotonic(),
            )

    def _update(self, arrival: Arrival, journal: Journal) -> Record | None:
        def has_result(name: str) -> bool:
            record = record_named(name, journal)
            return bool(record and record.result and not (record.error or record.skipped))

        scan = self._inbox.scan_of(arrival, has_result)
        if scan is None:
            self._report(f"{arrival.folder.name}: these images have been processed before, with others.")
            return None
        update = update_row(scan, journal, self._settings, self._timeout_s)
        if update.was_due:
            self.mark_overview_stale()
            self._report(f"{update.record.name}: {_outcome(update.record, self._folder)}")
        # Left in the inbox, the old spelling would take the row back at the next start.
        old = self._inbox.arrival_named(update.superseded.name) if update.superseded else None
        if old and old.folder != arrival.folder:
            self._inbox.delete(old)
            self._done.pop(old.folder, None)
            self._waiting.pop(old.folder, None)
        return update.record


def _quiet_s(arrival: Arrival) -> float:
    return time.time() - arrival.latest_ns / 1e9


def _changed_ns(result: Path | None) -> int:
    with suppress(OSError):
        return result.stat().st_mtime_ns if result else 0
    return 0


def _outcome(record: Record, folder: Path) -> str:
    if record.error or record.skipped:
        return f"{'failed' if record.error else 'skipped'}. {record.error or record.skipped}"
    spine = load_result(folder / record.result)
    return f"{spine.status} ({spine.modality}, {' '.join(spine.tags) or 'no vertebrae'})"
