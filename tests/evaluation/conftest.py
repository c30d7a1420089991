from tests.support.beads import beads  # noqa: F401
