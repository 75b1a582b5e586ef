import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option


def detect(
    photos: Annotated[list[Path], Argument(help="Photos, or folders to search for them.")],
    model: Annotated[
        Path | None, Option(envvar="FCOS_MODEL", help="A model folder. Default: the bundled one.")
    ] = None,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Save each photo here, with its boxes drawn.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The lowest score, 0 to 1. Default: the model's own.")
    ] = None,
    classes: Annotated[
        list[str] | None, Option(help="Labels to keep, comma-separated or repeated.")
    ] = None,
    max_detections: Annotated[int, Option(help="For each photo, 1 to 300.")] = 100,
    tile: Annotated[
        bool, Option("--tile", help="Search large photos in tiles too, for small objects. Slower.")
    ] = False,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(envvar="FCOS_DEVICE")] = "auto",
) -> None:
    """Print what is in photos, as one JSON line each.

    A photo that cannot be read is named on standard error, the rest go on, and the exit is 1.
    """
    from service import drawing, files, host
    from service.description import BUNDLED
    from service.detector import Detector
    from service.errors import FcosError
    from service.images import Photo
    from service.reply import reply

    host.limit_heap_growth()
    named = list(files.gather(photos))
    paths = [path for path, _ in named]
    drawings = files.drawing_paths(named, draw) if draw else []
    detector = Detector(model or BUNDLED, device)
    failed = False
    results = detector.detect_many(paths, threshold, classes or (), max_detections, tile)
    for n, found in enumerate(results):
        if isinstance(found, FcosError):
            print(f"error: {str(paths[n])!r}: {found}", file=sys.stderr)
            failed = True
            continue
        print(json.dumps({"file": str(paths[n]), **reply(found, detector.description)}), flush=True)
        if draw:
            drawings[n].parent.mkdir(parents=True, exist_ok=True)
            file = drawing.drawn_file(Photo(paths[n]), found, detector.description.labels)
            drawings[n].write_bytes(file)
    raise Exit(int(failed))
