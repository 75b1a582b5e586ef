import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from service.errors import FcosError


def evaluate(
    data: Annotated[Path, typer.Argument(help="A dataset's folder, COCO JSON or YOLO config.")],
    split: Annotated[
        str | None, typer.Option(help="train, val or test. [default: val, else test, else train]")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A model folder. [default: the bundled model]")
    ] = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    precision: Annotated[
        Literal["int8", "float16", "float32"] | None,
        typer.Option(help="Which of the model's graphs to run. [default: the one that is served]"),
    ] = None,
    results: Annotated[
        Path | None, typer.Option(help="Write the detections to this new file, as COCO results.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a model on a dataset with COCO's metrics."""
    from fcos_cli.tables import print_table, printable, progress
    from service.description import BUNDLED
    from service.detector import Detector
    from training import trial
    from training.check import by_kind, verify_images
    from training.evaluation import score
    from training.readers import read_dataset

    if results and results.exists():
        raise FcosError(f"{results} exists already: remove it, or choose another name")
    dataset = read_dataset(data)
    split = trial.choose_split(dataset, split)
    samples = dataset.splits[split]
    detector = Detector(model or BUNDLED, device, precision)
    description = detector.description
    matches = trial.common_labels(description.labels, dataset.labels)
    verify_images(samples)
    if results:
        results.parent.mkdir(parents=True, exist_ok=True)
    for kind, problems in by_kind(dataset.problems).items():
        typer.echo(f"note: {kind}: {len(problems):,}, which `fcos check` lists", err=True)

    detections = list(progress(trial.detect(detector, samples, matches), len(samples), "Detecting"))
    scores = score(samples, detections, dataset.labels)
    point = scores.at(description.threshold)
    if unknown := [row.label for i, row in scores.classes.items() if i not in matches.values()]:
        names = printable(", ".join(unknown))
        typer.echo(f"note: the model lacks these classes, which score 0: {names}", err=True)

    classes = {
        row.label: {"boxes": row.boxes, "ap": row.ap, "ap50": row.ap50}
        | vars(point.classes[row.label])
        for row in scores.classes.values()
    }
    rates = {"precision": point.precision, "recall": point.recall}
    if as_json:
        run = {"name": description.name, "precision": detector.precision, "device": detector.device}
        report = {"threshold": description.threshold, "best_threshold": scores.best_threshold}
        about = {"model": run, "split": split, "images": len(samples), "classes": classes}
        typer.echo(json.dumps(scores.summary | rates | report | about))
    else:
        typer.echo(
            f"{printable(description.name)} ({detector.precision}, {detector.device}) "
            f"on the {len(samples):,} images of the {split} split\n"
        )
        boxes = sum(row.boxes for row in scores.classes.values())
        total = ["all", boxes, scores.summary["ap"], scores.summary["ap50"], *rates.values()]
        print_table(
            ["class", "boxes", "AP", "AP50", "precision", "recall"],
            [*([label, *row.values()] for label, row in classes.items()), total],
        )
        print_table(["metric", "value"], scores.summary.items())
        typer.echo(
            f"Precision and recall are at IoU 0.5 and the model's threshold, "
            f"{description.threshold:.2f}. F1 is best at {scores.best_threshold:.2f}."
        )
    if results:
        results.write_text(json.dumps(trial.coco_results(dataset, split, detections)))
