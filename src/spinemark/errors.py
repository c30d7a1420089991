"""The errors that spinemark raises. Each message is one line, in the user's words, and names the cause."""

import traceback


class SpinemarkError(Exception):
    """Anything that spinemark refuses or cannot do."""


class UsageError(SpinemarkError, ValueError):
    """The call itself is wrong: an unknown name, or options that do not go together."""


class ScanError(SpinemarkError):
    """A scan cannot be read, or is not one that the method can work on."""


class NotSagittalError(ScanError):
    """An MR that cannot be seen from the side, such as a study with only axial series."""


class LabelError(SpinemarkError):
    """A label file, manifest, result or table of decisions cannot be read."""


class ModelError(SpinemarkError):
    """A model cannot be loaded or trained."""


class CorrectionError(SpinemarkError):
    """No spine can be numbered as the user asked."""


class OutputError(SpinemarkError):
    """An output cannot be written, or would replace a file that is not ours to replace."""


def describe_failure(error: Exception) -> str:
    """Why a scan failed, fit to be stored: never an unexpected error's message, which may quote a header."""
    if isinstance(error, SpinemarkError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There was not enough memory."
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"Unexpected {type(error).__name__} in {place.name}. Run locate on it to see more."
