"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from spinemark.cli import console

Show = Callable[[str, int, int], None]
_SECONDS_BETWEEN_LINES = 15


@contextmanager
def showing_progress() -> Iterator[Show]:
    """Give a function that takes a stage's name, the steps done and the steps in all."""
    if not sys.stderr.isatty():
        yield _Lines()
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=Console(stderr=True), speed_estimate_period=600) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total, completed=done)
            bars.update(tasks[stage], completed=done, total=total)

        yield show


class _Lines:
    def __init__(self) -> None:
        self._starts: dict[str, tuple[float, int]] = {}
        self._shown_at = 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now, new = time.monotonic(), stage not in self._starts
        started, first = self._starts.setdefault(stage, (now, done))
        if new or done >= total or now - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = now
            line = f"{stage}: {done}/{total}"
            if first < done < total:
                line += (
                    f", {timedelta(seconds=round((now - started) * (total - done) / (done - first)))} left"
                )
            console.note(line)
        if done >= total:  # A stage may run again, as it does for each of two folds.
            del self._starts[stage]
