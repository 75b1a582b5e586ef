from pathlib import Path

import pytest

from tests.training.layouts import sample
from training.dataset import Dataset, DatasetError, hold_out

BOX = [(1, 1, 9, 9)]


def held(samples, split="train"):
    splits = hold_out(Dataset(["cat"], {split: samples})).splits
    return [{s.path.name for s in splits[name]} for name in ("train", "val")]


@pytest.mark.parametrize(("images", "expected"), [(2, 1), (19, 1), (205, 20), (6000, 500)])
def test_a_tenth_is_held_out_whatever_the_order_or_place(images, expected):
    train, val = held([sample(Path(f"/a/images/{i}.jpg"), BOX) for i in range(images)])
    assert (len(train), len(val), len(train | val)) == (images - expected, expected, images)
    assert held([sample(Path(f"/b/images/{i}.jpg"), BOX) for i in range(images)][::-1])[1] == val


def test_augmented_copies_stay_together():
    names = [f"{i}_jpg.rf.{copy}f0.jpg" for i in range(50) for copy in range(3)]
    train, val = held([sample(Path(name), BOX) for name in names])
    assert len(val) == 15
    assert not {name.split(".")[0] for name in train} & {name.split(".")[0] for name in val}


def test_both_sides_get_a_box():
    train, val = held([sample(Path(f"{i}.jpg"), BOX if i < 2 else []) for i in range(40)])
    assert len(val & {"0.jpg", "1.jpg"}) == len(train & {"0.jpg", "1.jpg"}) == 1


def test_a_lone_split_is_trained_on_whatever_its_name():
    train, val = held([sample(Path(f"{i}.jpg"), BOX) for i in range(30)], "test")
    assert (len(train), len(val)) == (27, 3)


def test_a_given_validation_split_is_kept():
    dataset = Dataset(["cat"], {name: [sample(Path(name), BOX)] for name in ("train", "val")})
    assert hold_out(dataset) is dataset


@pytest.mark.parametrize(
    ("splits", "message"), [(["train"], "at least two"), (["val", "test"], "no training split")]
)
def test_too_little_to_train_on(splits, message):
    with pytest.raises(DatasetError, match=message):
        hold_out(Dataset(["cat"], {name: [sample(Path(name), BOX)] for name in splits}))
