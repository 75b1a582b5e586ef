import re

import numpy as np
import pytest
import torch
from torchvision.models.detection import fcos_resnet50_fpn

from model_export.folder import export_model
from model_export.reference import feed
from model_export.sessions import cpu_session
from model_export.torchvision_fcos import PUBLISHED, import_torchvision
from service.canvas import Placed
from service.description import Preprocessing
from service.errors import ModelError
from service.images import Photo
from tests.conftest import PHOTOS

NAMES = PUBLISHED.meta["categories"]
# Small, to be quick. Their sides are not multiples of 64, where torchvision's grid is oddest.
CANVASES = {"cat": (288, 160), "astronaut": (160, 160), "coffee": (160, 224)}
LABELS = {"cat": "cat", "astronaut": "person", "coffee": "cup"}


def pixels_of(name):
    return np.array(Photo(PHOTOS / f"{name}.jpg").decode(CANVASES[name]))


def as_tensor(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1) / 255


@pytest.fixture(scope="module")
def theirs():
    """torchvision's model, with the output layers of its head trained on three photos."""
    torch.manual_seed(0)
    model = fcos_resnet50_fpn(weights_backbone=None, min_size=160, max_size=999)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(bool(re.search("cls_logits|bbox_", name)))
        if parameter.ndim == 1 and not parameter.requires_grad:  # so that a swapped name shows
            parameter.data += 0.1 * torch.randn_like(parameter) - 0.8 * ("bn3.weight" in name)
    model.head.regression_head.bbox_reg.bias.data.fill_(3)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eval()
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 2e-3)
    for name in [*CANVASES] * 4:
        target = {
            "boxes": torch.tensor([[30.0, 20, 130, 140]]),
            "labels": torch.tensor([NAMES.index(LABELS[name])]),
        }
        sum(model([as_tensor(pixels_of(name))], [target]).values()).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()


def test_old_and_new_key_names_load_alike(theirs, tmp_path):
    new = theirs.state_dict()
    old = {re.sub(r"(_blocks\.\d)\.0", r"\1", key): value for key, value in new.items()}
    old = {key: value for key, value in old.items() if "num_batches" not in key}
    assert "backbone.fpn.inner_blocks.0.weight" in old
    torch.save(old, tmp_path / "old.pth")
    torch.save({"model": new}, tmp_path / "new.pth")
    first, second = (import_torchvision(tmp_path / f"{name}.pth") for name in ("old", "new"))
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict())
    assert len(first.description.labels) == 80


def test_the_export_gives_torchvisions_detections(theirs, tmp_path):
    torch.save(theirs.state_dict(), tmp_path / "weights.pth")
    model = import_torchvision(tmp_path / "weights.pth")
    preprocessing = Preprocessing(canvases=tuple(CANVASES.values()), fill=(0, 0, 0))
    model.description = model.description.model_copy(update={"preprocessing": preprocessing})
    export_model(model, tmp_path / "model", print)
    session = cpu_session(tmp_path / "model/float32.onnx")

    for name, canvas in CANVASES.items():
        pixels = pixels_of(name)
        with torch.no_grad():
            (expected,) = theirs([as_tensor(pixels)])
        inputs = feed([Placed(pixels, canvas, canvas)], 80, threshold=0.2)
        boxes, scores, classes, count = (output[0] for output in session.run(None, inputs))
        count = min(count, 100)
        assert count == len(expected["labels"]) > 0
        labels = [model.description.labels[index] for index in classes[:count]]
        assert labels == [NAMES[index] for index in expected["labels"]]
        np.testing.assert_allclose(boxes[:count], expected["boxes"], atol=0.5, rtol=0)
        np.testing.assert_allclose(scores[:count], expected["scores"], atol=0.001, rtol=0)


@pytest.mark.parametrize("content", [b"", b"not weights", None])
def test_other_files_are_refused(tmp_path, content):
    torch.save({"fc.weight": torch.ones(1)}, tmp_path / "other.pth")
    if content is not None:
        (tmp_path / "other.pth").write_bytes(content)
    with pytest.raises(ModelError, match=r"other\.pth does not hold"):
        import_torchvision(tmp_path / "other.pth")
