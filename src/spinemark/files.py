"""Writing a file whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spinemark.errors import OutputError

PARTIAL_PREFIX = ".spinemark-partial-"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Give a temporary path, with the same extensions, that replaces `path` if the block ends well."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{''.join(path.suffixes[-2:])[-20:]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
