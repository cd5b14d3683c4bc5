"""Shows long work on standard error: bars on a terminal, and a line now and then anywhere else."""

import time
from typing import Self

from rich import progress
from rich.filesize import decimal
from rich.table import Column

from kancha.observability.activity import Notice, Progress
from kancha.observability.terminal import console, printable

SECONDS_BETWEEN_LINES = 5
COLUMNS_BESIDE_A_LABEL = 41  # The shortest bar, the longest amount, the time left, and the gaps.


class ProgressDisplay:
    """An activity watcher."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        label = Column(
            no_wrap=True, overflow="ellipsis", max_width=max(self._console.width - COLUMNS_BESIDE_A_LABEL, 20)
        )
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[amount]}"),
            progress.TimeRemainingColumn(table_column=Column(no_wrap=True)),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._shown: dict[str, progress.TaskID] = {}
        self._printed_at: dict[str, float] = {}
        self._paused = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, report: Progress | Notice) -> None:
        if isinstance(report, Notice):
            self._console.print(printable(report.message), style="yellow")
        elif self._paused and not report.finished:
            return
        elif self._console.is_interactive:
            self._draw(report)
        else:
            self._print(report)

    def clear(self) -> None:
        """Take the bars off the screen, to make way for other output."""
        if self._shown:
            for task in self._shown.values():
                self._bars.remove_task(task)
            self._shown.clear()
            self._bars.stop()

    def pause(self) -> None:
        """Show no progress until `resume`, though the work may go on."""
        self._paused = True
        self.clear()

    def resume(self) -> None:
        self._paused = False

    def _draw(self, report: Progress) -> None:
        if not report.finished:
            if report.task not in self._shown:
                self._shown[report.task] = self._bars.add_task(printable(report.task), total=report.total, amount="")
                self._bars.start()
            self._bars.update(self._shown[report.task], completed=report.done, amount=_amount(report))
        elif list(self._shown) == [report.task]:
            self.clear()
        elif report.task in self._shown:
            self._bars.remove_task(self._shown.pop(report.task))

    def _print(self, report: Progress) -> None:
        now, last = time.monotonic(), self._printed_at.get(report.task)
        if report.finished:
            self._printed_at.pop(report.task, None)
        elif last is None or now - last >= SECONDS_BETWEEN_LINES:
            self._printed_at[report.task] = now
            amount = _amount(report)
            self._console.print(printable(report.task) + (f": {amount}" if amount else "..."))


def _amount(report: Progress) -> str:
    if report.total is None:
        return decimal(report.done) if report.unit == "bytes" and report.done else ""
    if report.unit == "bytes":
        return f"{decimal(report.done)} of {decimal(report.total)}"
    return f"{report.done} of {report.total} {report.unit}"
