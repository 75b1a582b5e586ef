import pytest
import torch

from model_export import checkpoint
from model_export.checkpoint import Checkpoint
from model_export.folder import check_destination
from service.errors import ModelError
from tests.training.shapes import small_checkpoint


def test_a_checkpoint_reads_back_whole(tmp_path):
    written = small_checkpoint(["café", "猫"])
    written.run, written.optimizer = {"step": 3}, {"a/momentum": torch.ones(2)}
    written.write(tmp_path / "one")
    read = Checkpoint.read(tmp_path / "one")
    assert (read.description.labels, read.run) == (("café", "猫"), {"step": 3})
    assert read.network.architecture == written.network.architecture
    torch.testing.assert_close(read.network.state_dict(), written.network.state_dict())
    torch.testing.assert_close(read.optimizer, written.optimizer)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", 99)
        small_checkpoint().write(tmp_path / "new")
    with pytest.raises(ModelError, match=r"format 99.*upgrade"):
        Checkpoint.read(tmp_path / "new")


def test_other_files_are_refused_by_name(tmp_path):
    small_checkpoint().write(tmp_path / "cut")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-100])
    torch.save({"weight": torch.ones(1)}, tmp_path / "pickled")
    for name in ("cut", "pickled", "absent"):
        with pytest.raises(ModelError, match=name):
            Checkpoint.read(tmp_path / name)


def test_an_export_replaces_nothing_unasked(tmp_path):
    check_destination(tmp_path, overwrite=False)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ModelError, match="not a model folder"):
        check_destination(tmp_path, overwrite=True)
    (tmp_path / "model.json").touch()
    with pytest.raises(ModelError, match="--overwrite"):
        check_destination(tmp_path, overwrite=False)
