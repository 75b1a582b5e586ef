"""The entry point. Commands import their work when called, so that `--help` is quick."""

import sys

import typer

from fcos_cli import check, detect, evaluate, export, label, serve, train
from service.errors import FcosError

app = typer.Typer(
    help="Object detection with FCOS: train it, export it, serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (serve.serve, detect.detect, train.train, check.check, label.label, export.export):
    app.command()(command)
app.command("eval")(evaluate.evaluate)

TRAIN_EXTRA = {"torch", "torchvision", "timm", "onnx", "onnxscript", "safetensors", "yaml"}
TRAIN_EXTRA |= {"faster_coco_eval", "matplotlib", "transformers", "huggingface_hub"}


def main() -> None:
    try:
        app(prog_name="fcos")
    except (FcosError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in TRAIN_EXTRA:
            raise
        sys.exit(f"error: this command needs {error.name}: in the checkout, pip install '.[train]'")
