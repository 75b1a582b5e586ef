from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, echo


def train(
    data: Annotated[Path, Argument(help="A COCO, YOLO or VOC folder, or its annotation file.")],
    out: Annotated[Path, Option(help="The run's folder. The model goes in its `model`.")],
    start: Annotated[
        str | None,
        Option(
            "--from",
            help="A model folder, a checkpoint, `timm:NAME` or `detr`. Default: the bundled model.",
        ),
    ] = None,
    preset: Annotated[
        Literal["light", "paper"], Option(help="`paper`: ResNet-50, 800 pixels, SGD.")
    ] = "light",
    steps: Annotated[int | None, Option(min=1, help="Default: from the data's size.")] = None,
    batch: Annotated[int | None, Option(min=1, help="Images a step, over all processes.")] = None,
    flip: Annotated[bool, Option(help="Turn off if a class has a left and a right.")] = True,
    soft_labels: Annotated[
        bool, Option("--soft-labels", help="Trust a model-labelled box as far as its `score`.")
    ] = False,
    empty_pictures: Annotated[
        bool, Option("--empty-pictures", help="Teach that blanks, noise and text hold no object.")
    ] = False,
    seed: Annotated[int | None, Option(min=0)] = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    resume: Annotated[bool, Option("--resume", help="Go on with the run in OUT.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in OUT.")] = False,
) -> None:
    """Train on a dataset, and export the best checkpoint."""
    from torch import OutOfMemoryError

    from training import recipe, run

    given = {
        "steps": steps,
        "batch": batch,
        "seed": seed,
        "flip": None if flip else False,
        "score_power": recipe.SCORE_POWER if soft_labels else None,
        "empty": recipe.EMPTY_SHARE if empty_pictures else None,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    request = run.Request(data, out, start, preset == "paper", device, resume, overwrite, changes)
    try:
        run.train(request)
    except KeyboardInterrupt:
        echo("stopped; --resume goes on from the last checkpoint", err=True)
        raise Exit(130) from None
    except OutOfMemoryError:
        raise run.RunError(
            "the GPU is out of memory: use a smaller --batch, with --overwrite"
        ) from None
