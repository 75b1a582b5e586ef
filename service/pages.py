"""The pages for people: `/` and `/docs`. Their links are relative, and none leaves the server."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

FOLDER = Path(__file__).parent / "page"


def add_to(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=FOLDER, packages=[("fastapi_offline", "static")]))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(FOLDER / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title=app.title,
            swagger_js_url="static/swagger-ui-bundle.js",
            swagger_css_url="static/swagger-ui.css",
            swagger_favicon_url="static/icon.svg",
            swagger_ui_parameters={"validatorUrl": None},  # by default, a host of Swagger's
        )
