"""The errors that spinemark raises. Each message is one line, in the user's words, and names the cause."""

import traceback


class SpinemarkError(Exception):
    """The base class of every error that spinemark raises on purpose."""


class UsageError(SpinemarkError, ValueError):
    """The call itself is wrong: an unknown name, or options that do not go together."""


class ScanError(SpinemarkError):
    """A scan cannot be read, or is not one that the method can work on."""


class NotSagittalError(ScanError):
    """An MR that gives no sagittal view, such as a study with only axial series."""


class TooLargeError(ScanError):
    """A compressed input inflates to more than the limits allow."""


class SeveralScansError(ScanError):
    """An input that was given as one scan holds several.

    Attributes:
        cause: The message without its advice, which a batch replaces by its own.
    """

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause, advice)
        self.cause = cause

    def __str__(self) -> str:
        return " ".join(self.args)


class LabelError(SpinemarkError):
    """A label file, manifest, result or table of decisions cannot be read."""


class ModelError(SpinemarkError):
    """A model cannot be loaded or trained."""


class CorrectionError(SpinemarkError):
    """A correction is impossible, or a scan was given that is not the result's own."""


class OutputError(SpinemarkError):
    """An output cannot be written, or would replace a file that a user wrote or edited."""


def describe_failure(error: Exception) -> str:
    """Why a scan failed, in a sentence that is safe to store.

    An unexpected error's own message is left out, since it may quote a patient's details from a header.
    """
    if isinstance(error, SpinemarkError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There was not enough memory."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"Unexpected {type(error).__name__} in {frame.name}. Run locate on it to see more."
