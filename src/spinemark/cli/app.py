"""The commands in one application, and the exit status of each way that a call can end."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from spinemark import __version__
from spinemark.cli import console
from spinemark.cli.audit import audit
from spinemark.cli.batch import batch
from spinemark.cli.compare import compare
from spinemark.cli.demo import demo
from spinemark.cli.evaluate import evaluate
from spinemark.cli.locate import locate
from spinemark.cli.renumber import renumber
from spinemark.cli.series import series
from spinemark.cli.serve import serve
from spinemark.cli.train import calibrate, train
from spinemark.errors import UsageError

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time of --help.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, locate, batch, renumber, compare, audit, serve, series, train, calibrate, evaluate):
    app.command()(command)


@app.callback(invoke_without_command=True, subcommand_metavar="COMMAND [ARGS]...")
def spinemark(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Find and name every vertebra in a CT or sagittal MR scan, and say when the count is in doubt.

    Try `spinemark demo`. Exit status: 0 when every scan has a result, 1 when one could not be read or
    processed, 2 for a wrong call, 3 when audit disagrees.
    """
    if version:
        console.say(f"spinemark {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(console.WRONG_CALL)


def run(arguments: Sequence[str] | None = None) -> int:
    """Carry out one call, and give its exit status."""
    with console.showing_warnings():
        try:
            status = typer.main.get_command(app).main(arguments, "spinemark", standalone_mode=False) or 0
        except typer.TyperException as error:
            console.error(error.format_message())
            return error.exit_code
        except Exception as error:
            console.error(console.describe(error))
            return console.WRONG_CALL if isinstance(error, UsageError) else console.FAILED
        except KeyboardInterrupt:
            status = console.INTERRUPTED
    if status == console.INTERRUPTED:
        console.note("Interrupted.")
    return status


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A file name that the terminal's encoding lacks must not cost the result.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Imports make many objects and little garbage: searching them, now and at exit, costs 0.1 s.
    gc.set_threshold(50_000)
    # A Locator uses one BLAS thread anyway, and the others would spin for 0.4 s as they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = run()
    gc.freeze()
    sys.exit(status)
