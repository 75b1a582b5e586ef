import pytest
from PIL import Image

from tests.conftest import PHOTOS
from tests.training.layouts import sample, write
from training.check import verify_images
from training.dataset import DatasetError
from training.readers import read_dataset


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tif", "gif"])
def test_a_cut_off_image_is_named(tmp_path, suffix):
    whole = tmp_path / f"whole.{suffix}"
    Image.open(PHOTOS / "cat.jpg").resize((96, 64)).save(whole)
    content = whole.read_bytes()
    padded = write(tmp_path / f"padded.{suffix}", content + b"a phone's trailer")
    cut = write(tmp_path / f"cut.{suffix}", content[: len(content) * 3 // 4])
    with pytest.raises(DatasetError, match=rf"^1 of the images.*cut\.{suffix}"):
        verify_images([sample(whole), sample(padded), sample(cut)])


def test_one_error_names_missing_and_unreadable_images(tmp_path):
    write(tmp_path / "train.txt", "\n".join(f"{i}.jpg" for i in range(12)))
    write(tmp_path / "0.jpg", "")
    write(tmp_path / "0.txt", "0 .5 .5 1 1")
    with pytest.raises(DatasetError, match=r"^12 of.*0\.jpg.*empty.*missing.*1\.jpg.*2 more"):
        verify_images(read_dataset(tmp_path).splits["train"])
