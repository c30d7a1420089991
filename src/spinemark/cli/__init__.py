"""The command line: the only code that prints or exits.

Commands import the library inside their functions, so that `--help` and a wrong call stay quick.
"""

from spinemark.cli.app import main, run

__all__ = ["main", "run"]
