"""One client's HTTP/1.1 connection."""

import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

UPGRADE_HEADER = re.compile(rb"\r\nupgrade:[^\r\n]*(?=\r\n)", re.IGNORECASE)


class Connection(HttpToolsProtocol):
    """Ignores offers to change protocol, since httptools drops the body that follows one.

    Java's HttpClient offers HTTP/2 by default, as does `curl --http2`.
    """

    def data_received(self, data: bytes) -> None:
        if self.cycle is None or self.cycle.response_complete:  # so these are a request's headers
            end = data.find(b"\r\n\r\n")
            if offer := UPGRADE_HEADER.search(data, 0, end + 2 if end >= 0 else len(data)):
                data = data[: offer.start()] + data[offer.end() :]
        super().data_received(data)
