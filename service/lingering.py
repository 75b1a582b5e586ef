"""Lets a client that is still uploading hear a refusal.

Closing a socket that has unread data resets it, and most clients would then report a broken pipe
in place of the 413 or 503. So the reply goes out at once, and the rest of the upload is discarded
before the connection closes.
"""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LINGER_SECONDS = 10


def lingering(app: ASGIApp) -> ASGIApp:
    async def lingered(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        unread = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > 0

        async def receive_noted() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def send_patiently(message: Message) -> None:
            if unread and message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            elif unread and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(LINGER_SECONDS):
                        while unread:
                            await receive_noted()
                message = {"type": "http.response.body"}
            await send(message)

        await app(scope, receive_noted, send_patiently)

    return lingered
