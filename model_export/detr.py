"""The bundled model's starting point: DETR's ResNet-50 and encoder, which already know COCO."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from fcos.backbone import Backbone

REPOSITORY = "facebook/detr-resnet-50"
PREFIXES = {
    "model.backbone.conv_encoder.model.": "body.",
    "model.input_projection.": "context.projection.",
    "model.encoder.": "context.",
}


def load_detr(backbone: Backbone) -> None:
    published = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    backbone.load_state_dict(
        {
            ours + name.removeprefix(theirs): tensor
            for name, tensor in published.items()
            for theirs, ours in PREFIXES.items()
            if name.startswith(theirs) and (backbone.context or ours == "body.")
        }
    )
