import io

import pytest
from PIL import Image

from service.accept import wanted_image
from tests.service.live import serving, wait_for
from tests.service.tiny_model import HANGS, encoded, scene

JPEG, PNG = "image/jpeg", "image/png"


@pytest.mark.parametrize(
    ("header", "wanted"),
    [
        ("", None),
        ("*/*", None),
        ("application/json, image/png", None),
        ("image/png;q=0.5, application/json", None),
        ("image/png;q=0", None),
        ("image/gif", None),
        ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", None),  # Java
        ("text/html,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8", None),  # browsers
        ("image/*", JPEG),
        ("IMAGE/PNG ; q=junk", PNG),
        ("image/png, */*", PNG),
        ("application/json;q=0.5, image/jpeg", JPEG),
        ("image/*, image/jpeg;q=0", PNG),
        ("image/avif,image/webp,image/*,*/*;q=0.8", JPEG),
    ],
)
def test_only_a_caller_who_prefers_an_image_gets_one(header, wanted):
    assert wanted_image(header, (JPEG, PNG)) == wanted


@pytest.mark.parametrize(("media_type", "tile"), [(JPEG, False), (PNG, True)])
def test_the_reply_is_the_upright_photo_with_its_boxes(server, media_type, tile):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = scene((512, 384), green=(100, 120, 300, 280))
    photo = encoded(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    reply = server.detect(photo, {"Accept": media_type}, tile=tile)
    assert (reply.headers["Content-Type"], reply.headers["Vary"]) == (media_type, "Accept")
    drawn = Image.open(io.BytesIO(reply.content))
    assert (drawn.get_format_mimetype(), drawn.size) == (media_type, upright.size)
    assert drawn.getpixel((200, 200)) == pytest.approx((0, 230, 0), abs=4)
    assert max(drawn.getpixel((x, 200))[2] for x in range(97, 104)) > 190  # a blue outline


def test_an_error_is_still_json(server):
    assert server.detect(b"", {"Accept": JPEG}).json() == {"detail": "the image is empty"}


def test_a_photo_that_waits_to_be_drawn_on_counts_as_an_upload(tiny_model):
    photo = encoded(scene(background=HANGS), "BMP")
    limits = {"max_upload_bytes": len(photo), "upload_memory_bytes": len(photo)}
    with serving(model=tiny_model, **limits) as server:
        with server.begin(photo, {"Content-Length": len(photo), "Accept": JPEG}):
            wait_for(lambda: server.metric("fcos_decode_duration_seconds_count"))
            assert "too many uploads" in server.detect(b"text").json()["detail"]
        wait_for(lambda: server.detect(b"text").status_code == 400)
