from pathlib import Path
from typing import Annotated, Literal

from typer import Option


def serve(
    model: Annotated[Path | None, Option(help="A model folder. Default: the bundled one.")] = None,
    host: Annotated[str | None, Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000.")] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None, Option(help="Default: auto, a GPU if there is one.")
    ] = None,
) -> None:
    """Serve detections over HTTP.

    Each option is also a variable, such as FCOS_PORT. docs/settings.md lists the other settings.
    """
    from service.server import run
    from service.settings import Settings

    run(Settings.load(model=model, host=host, port=port, device=device))
