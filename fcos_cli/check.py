from pathlib import Path
from typing import Annotated

import typer

MOST_LISTED = 20


def check(
    data: Annotated[Path, typer.Argument(help="A dataset's folder, COCO JSON or YOLO config.")],
    model: Annotated[
        Path | None,
        typer.Option(help="The model whose canvases and levels apply. [default: the bundled one]"),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help=f"List every problem, not {MOST_LISTED} of each kind.")
    ] = False,
) -> None:
    """Report on a dataset: its images, boxes and problems. Fails if an image can't be used."""
    from statistics import median_low

    from fcos_cli.tables import print_table, printable, progress
    from service.description import BUNDLED, Description
    from training import coverage
    from training.check import all_samples, by_kind, count_sizes, image_problems
    from training.dataset import DatasetError
    from training.evaluation import count_boxes
    from training.readers import read_dataset

    description = Description.read(model or BUNDLED)
    dataset = read_dataset(data)
    samples, splits = all_samples(dataset), dataset.splits
    counts = [count_boxes(split, len(dataset.labels)).tolist() for split in splits.values()]
    print_table(
        ["split", "images", "empty", "boxes", "small", "medium", "large", "ignored"],
        (
            [
                name,
                len(split),
                sum(not len(sample.boxes) for sample in split),
                sum(boxes),
                *count_sizes(split).tolist(),
                sum(int(sample.crowd.sum()) for sample in split),
            ]
            for (name, split), boxes in zip(splits.items(), counts, strict=True)
        ),
    )
    print_table(["class", *splits], zip(dataset.labels, *counts, strict=True))
    sizes = sorted((s.width * s.height, f"{s.width}x{s.height}") for s in samples)
    typer.echo(f"Image sizes: {sizes[0][1]} to {sizes[-1][1]}, median {median_low(sizes)[1]}\n")

    chosen = coverage.choose(samples)
    if len(chosen) < len(samples):
        typer.echo(f"Locations are measured on {len(chosen):,} of the {len(samples):,} images.\n")
    shares = coverage.ambiguity_table(progress(chosen, len(chosen), "Measuring")).items()
    print_table(["ambiguous locations", "share"], ([rule, f"{v:.2%}"] for rule, v in shares))
    unlearnable = coverage.unlearnable(chosen, dataset.labels, description)
    boxes = count_boxes(chosen, len(dataset.labels)).sum()
    typer.echo(f"Boxes that no location would learn: {len(unlearnable):,} of {boxes:,}\n")

    unusable = image_problems(progress(samples, len(samples), "Checking images"))
    kinds = by_kind(unusable + dataset.problems + unlearnable)
    for kind, problems in kinds.items():
        typer.echo(f"{kind}: {len(problems):,}")
        listed = problems if everything else problems[:MOST_LISTED]
        for problem in listed:
            typer.echo(f"  {printable(problem)}")
        if len(listed) < len(problems):
            typer.echo(f"  and {len(problems) - len(listed):,} more: --all lists them")
    if not kinds:
        typer.echo("No problems.")
    if unusable:
        raise DatasetError(f"{len(unusable):,} of the images can't be used: restore or unlist them")
