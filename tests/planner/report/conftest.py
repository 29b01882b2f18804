import pytest

from tests.support.browser import driver


@pytest.fixture
def drive(tmp_path):
    return driver(tmp_path)
