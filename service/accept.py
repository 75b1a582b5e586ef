"""Reads an `Accept` header."""

import re
from collections.abc import Sequence

QUALITY = re.compile(r";q=([01]?\.\d+|[01])")


def wanted_image(header: str, offered: Sequence[str]) -> str | None:
    """The offered media type to reply with, if the caller's first choice is an image.

    Browsers and Java list images after `text/html` in every request, and mean nothing by it.
    """
    qualities = {}
    for entry in "".join(header.lower().split()).split(","):
        quality = QUALITY.search(entry)
        qualities[entry.partition(";")[0]] = float(quality[1]) if quality else 1.0
    for choice in sorted(qualities, key=lambda name: -qualities[name]):
        if not choice.startswith("image/") or not qualities[choice]:
            break
        for name in offered:
            if choice == name or (choice == "image/*" and name not in qualities):
                return name
    return None
