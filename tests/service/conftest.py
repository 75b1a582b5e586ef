import pytest

from tests.service.live import serving
from tests.service.tiny_model import write_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="package")
def server(tiny_model):
    """The tiny model, with the default settings."""
    with serving(model=tiny_model) as live:
        yield live


@pytest.fixture(scope="session")
def slow_model(tmp_path_factory):
    """Takes a tenth of a second or more for a batch."""
    return write_model(tmp_path_factory.mktemp("slow"), rounds=300)
