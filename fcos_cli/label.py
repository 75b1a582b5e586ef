from pathlib import Path
from typing import Annotated

import typer


def label(
    photos: Annotated[Path, typer.Argument(help="A folder of photos, searched to any depth.")],
    out: Annotated[Path, typer.Option(help="The COCO JSON file to write, or to add photos to.")],
    model: Annotated[
        str, typer.Option(help="A Hugging Face object detector: its name, or a folder.")
    ] = "facebook/detr-resnet-50",
) -> None:
    """Model-label a folder of photos as COCO JSON. Run it again to go on after a stop."""
    from fcos_cli.tables import printable, progress
    from training.labelling import Labelling

    job = Labelling(photos, out, model)
    if job.pending:
        from training.teacher import Teacher

        for problem in progress(job.run(Teacher(model)), len(job.pending), "Labelling"):
            if problem:
                typer.echo(f"skipped {printable(problem)}", err=True)
    coco = job.finish()
    unsure = sum(bool(box.get("iscrowd")) for box in coco["annotations"])
    typer.echo(
        f"{out}: {len(coco['images']):,} model-labelled photos, with "
        f"{len(coco['annotations']) - unsure:,} sure boxes and {unsure:,} unsure"
    )
