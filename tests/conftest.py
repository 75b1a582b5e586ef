from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PHOTOS = ROOT / "tests" / "photos"


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public datasets in ../shared/data")
    return folder
