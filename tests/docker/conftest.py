import pytest

from tests.docker.programs import need
from tests.docker.stack import Stack
from tests.service.tiny_model import write_model


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def stack(model):
    need("nginx")
    with Stack(model) as stack:
        yield stack
