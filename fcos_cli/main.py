"""The entry point. Commands import their work when called, so that `--help` is quick."""

import importlib
import sys

import typer

from service.errors import FcosError

app = typer.Typer(
    help="Object detection with FCOS: train it, export it, serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, module in [("serve", "serve"), ("detect", "detect"), ("train", "train"), ("eval", "evaluate"), ("check", "check"), ("label", "label"), ("export", "export")]:
    try:
        app.command(name)(getattr(importlib.import_module(f"fcos_cli.{module}"), module))
    except ModuleNotFoundError:
        pass

TRAIN_EXTRA = {"torch", "torchvision", "timm", "onnx", "onnxscript", "safetensors", "yaml"}
TRAIN_EXTRA |= {"faster_coco_eval", "matplotlib", "transformers"}


def main() -> None:
    try:
        app(prog_name="fcos")
    except FcosError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in TRAIN_EXTRA:
            raise
        sys.exit(f"error: this command needs {error.name}: in the checkout, pip install '.[train]'")
