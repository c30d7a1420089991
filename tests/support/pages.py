"""A review page of rows that no batch has made."""

from spinemark.cohort.review.page import SEPARATOR, Page
from spinemark.storage.store import Store


def write_page(folder, scans):
    """Write the page of some pairs of a row and its result, and return its size in bytes."""
    page = Page(Store(folder))
    head, tail = page.frame("test")
    entries = [page.entry(row, result, None)[0] for row, result in scans]
    return (folder / "index.html").write_bytes(head + SEPARATOR.join(entries) + tail)
