import pytest

from spinemark import ct_phantom


@pytest.fixture(scope="session")
def phantom():
    return ct_phantom(first="L1", spacing_mm=3, width_mm=150).scan
