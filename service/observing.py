"""Gives every request an id, its timings, a metric and a log line."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import metrics

SAFE_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
POLLED = ("/healthz", "/readyz", "/metrics")  # logged only when they fail

log = logging.getLogger(__name__)


def observing(app: ASGIApp) -> ASGIApp:
    async def observed(scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if SAFE_ID.fullmatch(given) else secrets.token_hex(16)
        state = scope.setdefault("state", {})

        async def send_observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                total = time.perf_counter() - began
                stages = {**state.get("stage_seconds", {}), "total": total}
                timing = ", ".join(f"{name};dur={s * 1000:.1f}" for name, s in stages.items())
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id.encode()),
                    (b"server-timing", timing.encode()),
                ]
                _record(scope, message["status"], total, request_id)
            await send(message)

        await app(scope, receive, send_observed)

    return observed


def _record(scope: Scope, status: int, seconds: float, request_id: str) -> None:
    # The route's pattern, never the caller's URL: labels stay bounded, and keys stay out of logs.
    route = getattr(scope.get("route"), "path", "other")
    metrics.REQUEST.labels(route, status).observe(seconds)
    if route not in POLLED or status != 200:
        fields = {
            "method": scope["method"],
            "route": route,
            "status": status,
            "ms": round(seconds * 1000, 1),
            "request_id": request_id,
        }
        log.info("%s %s %d %.1f ms %s", *fields.values(), extra={"fields": fields})
