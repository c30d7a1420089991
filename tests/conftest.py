import gc
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """What the tests import stays to the end, so the garbage collector need not search it again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return folder


@pytest.fixture
def segmenter(monkeypatch):
    """Stands in for the segmenter. It is a list of the IDs of the bodies that have been segmented."""
    from tests.support.masks import use_schematic_masks

    return use_schematic_masks(monkeypatch)


@pytest.fixture
def no_masks(monkeypatch, request):
    """Saves the segmenter's time where masks play no part. A test that asks for `segmenter` gets that."""
    from tests.support.masks import use_no_masks

    if "segmenter" not in request.fixturenames:
        use_no_masks(monkeypatch)
