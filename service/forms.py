"""What a request's body holds: a multipart form, or the photo itself."""

import io
import math
import re
from dataclasses import dataclass
from typing import Any, Self, cast

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from service.errors import RequestError

IMAGE_FIELDS = ("file", "image")
MAX_FIELDS = 32
FIRST_BOUNDARY = re.compile(rb"--([ -~]{1,200})\r\ncontent-", re.IGNORECASE)
IN_MEMORY = {"MAX_MEMORY_FILE_SIZE": math.inf, "MAX_FIELD_SIZE": math.inf}
FILE_SCHEMA = {"type": "string", "format": "binary"}


@dataclass(frozen=True)
class Body:
    raw: bytes | None  # None for a form
    fields: list[tuple[str, bytes]]

    @classmethod
    def parse(cls, data: bytes, content_type: str) -> Self:
        """Goes by the bytes, since clients often send a content type that is not true."""
        if first := FIRST_BOUNDARY.match(data):
            return cls(None, _fields(data, first[1]))
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if boundary and b"--" + boundary in data[:4096]:  # after a preamble
            return cls(None, _fields(data, boundary))
        return cls(data, [])

    def text(self, name: str) -> str | None:
        return next((v.decode(errors="replace") for n, v in self.fields if n == name), None)

    def image(self) -> bytes:
        if self.raw is not None:
            return self.raw
        images = [value for name, value in self.fields if name in IMAGE_FIELDS]
        if len(images) > 1:
            raise RequestError(f"the form has {len(images)} images: send one in each request")
        if not images:
            names = ", ".join(repr(name[:40]) for name, _ in self.fields) or "none"
            raise RequestError(f"the form needs a field 'file' or 'image'; it has: {names}")
        return images[0]


def form_schema(image_field: str, **others: dict[str, Any]) -> dict[str, Any]:
    """A form, for the OpenAPI document."""
    properties = {image_field: FILE_SCHEMA, **others}
    return {"type": "object", "properties": properties, "required": [image_field]}


def _fields(data: bytes, boundary: bytes) -> list[tuple[str, bytes]]:
    fields: list[tuple[str, bytes]] = []
    ended = []

    def add(part: Field | File) -> None:
        if len(fields) == MAX_FIELDS:
            raise RequestError(f"the form has more than {MAX_FIELDS} fields")
        value = (
            cast(io.BytesIO, part.file_object).getvalue() if isinstance(part, File) else part.value
        )
        fields.append(((part.field_name or b"").decode(errors="replace"), value or b""))

    try:
        FormParser(
            "multipart/form-data", add, add, lambda: ended.append(True), boundary, config=IN_MEMORY
        ).write(data)
    except FormParserError as error:
        raise RequestError(f"the multipart form is malformed: {str(error)[:200]}") from None
    if not ended:
        raise RequestError("the multipart form is cut off before its closing boundary")
    return fields
