"""Whatever people upload, a live server gives the right boxes or names what is wrong."""

import csv
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image

from service.images import Photo
from tests.service.live import finish, needs, serving, wait_for
from tests.service.tiny_model import assert_finds, encoded, scene

BOXES = {"red": (20, 30, 100, 80), "green": (150, 100, 230, 170)}
PHOTO = encoded(scene(**BOXES))
# How a camera stores an upright scene, for each EXIF orientation: from the EXIF standard's table.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def assert_refused(reply, status, cause):
    assert reply.status_code == status, reply.text
    assert cause in reply.json()["detail"]


def png_header_only(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PHOTO[24:29]
    return PHOTO[:12] + header + struct.pack(">I", zlib.crc32(header)) + PHOTO[33:]


def test_the_reply_keeps_its_contract(server):
    assert server.detect(encoded(scene(blue=(8, 8, 40, 40), red=(60, 20, 100, 80)))).json() == {
        "model": "tiny",
        "width": 256,
        "height": 192,
        "detections": [
            {
                "label": "red",
                "class_id": 0,
                "score": 1.0,
                "box": {"x1": 60.0, "y1": 20.0, "x2": 100.0, "y2": 80.0},
            },
            {
                "label": "Deep Blue",
                "class_id": 2,
                "score": 0.7451,
                "box": {"x1": 8.0, "y1": 8.0, "x2": 40.0, "y2": 40.0},
            },
        ],
    }


@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({}, ["red", "green", "Deep Blue"]),
        ({"threshold": 0.8}, ["red", "green"]),
        ({"max_detections": 1}, ["red"]),
        ({"classes": "deep blue, RED,"}, ["red", "Deep Blue"]),
        ({"classes": ["Green", "red"]}, ["red", "green"]),
        ({"classes": "green", "max_detections": 1}, ["green"]),
        ({"classes": ""}, ["red", "green", "Deep Blue"]),
    ],
)
def test_parameters_filter(server, params, labels):
    reply = server.detect(encoded(scene(**BOXES, blue=(10, 120, 90, 180))), **params)
    assert [found["label"] for found in reply.json()["detections"]] == labels


def test_every_ordinary_image_is_read_at_its_upright_size(server, shared_data):
    folder = shared_data / "ordinary_images"
    rows = list(csv.DictReader((folder / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) == 45
    for row in rows:
        reply = server.client.post("/detect", files={"file": (folder / row["file"]).read_bytes()})
        assert reply.status_code == 200, (row["file"], reply.text)
        size = int(row["upright_width"]), int(row["upright_height"])
        assert (reply.json()["width"], reply.json()["height"]) == size, row["file"]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_every_orientation_gives_the_upright_boxes(server, format):
    options = {"HEIF": {"enc_params": {"preset": "ultrafast"}}, "AVIF": {"speed": 10}}
    for orientation, store in STORED.items():
        exif = Image.Exif()
        exif[0x112] = orientation
        stored = Image.fromarray(store(np.asarray(scene(**BOXES))))
        file = encoded(stored, format, exif=exif.tobytes(), **options.get(format, {}))
        reply = server.detect(file)
        assert_finds(reply, **BOXES)
        assert (reply.json()["width"], reply.json()["height"]) == (256, 192)


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("CMYK", "TIFF", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"exif": b"Exif\0\0damaged"}),
        ("RGB", "BMP", {}),
        ("P", "PNG", {}),
        ("RGBA", "PNG", {}),
        *[
            ("RGB", format, {"save_all": True, "append_images": [scene(blue=(0, 0, 90, 90))]})
            for format in ("MPO", "GIF", "WEBP", "PNG", "TIFF")
        ],
    ],
)
def test_every_kind_of_file_gives_the_boxes_of_its_first_frame(server, mode, format, options):
    image = scene(**BOXES).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert_finds(server.detect(encoded(image, format, **options)), **BOXES)


@pytest.mark.parametrize(("format", "mode"), [("PNG", "RGBA"), ("WEBP", "RGBA"), ("PNG", "RGB")])
def test_hidden_pixels_are_not_seen(server, format, mode):
    image = scene(**BOXES).convert(mode)
    if mode == "RGBA":
        image.paste((255, 0, 0, 0), BOXES["red"])
    options = {"exact": True} if mode == "RGBA" else {"transparency": (255, 0, 0)}
    assert_finds(server.detect(encoded(image, format, **options)), green=BOXES["green"])


def test_a_50_megapixel_photo_passes(server):
    box = (1024, 2048, 5120, 4096)
    photo = encoded(scene((8192, 6144), red=box), "JPEG")
    assert Photo(photo).width * Photo(photo).height > 50e6
    assert_finds(server.detect(photo), tolerance=64, red=box)


@pytest.mark.parametrize(
    "content_type",
    [
        None,
        "image/jpeg",
        "text/plain",
        "application/json",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
        "multipart/form-data; boundary=x",
        ';;=";*',
    ],
)
def test_the_bytes_decide_and_not_the_content_type(server, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    assert_finds(server.detect(PHOTO, headers), **BOXES)
    form = server.client.build_request("POST", "/detect", files={"file": PHOTO}).read()
    assert_finds(server.detect(form, headers), **BOXES)


@pytest.mark.parametrize("field", ["file", "image"])
@pytest.mark.parametrize("name", ["notes.txt", "фото.jpg", "", None])
def test_any_file_name_will_do(server, field, name):
    files = {field: (name, PHOTO, "text/plain")}
    assert_finds(server.client.post("/detect", files=files, data={"camera": "1"}), **BOXES)


def test_a_form_may_have_a_preamble(server):
    part = b'Content-Disposition: form-data; name="file"\r\n\r\n' + PHOTO
    form = b"\r\n--b\r\n" + part + b"\r\n--b--\r\n"
    assert_finds(server.detect(form, {"Content-Type": "multipart/form-data; boundary=b"}), **BOXES)


def test_an_offer_of_http_2_is_ignored(server):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    for _ in range(2):  # on one connection
        assert_finds(server.detect(PHOTO, offer), **BOXES)


@needs("curl")
@pytest.mark.parametrize("how", [["-F", "file=@a.bmp"], ["--data-binary", "@a.bmp"]])
def test_curl(server, tmp_path, how):
    scene((1024, 768), red=(80, 80, 400, 320)).save(tmp_path / "a.bmp")  # enough for 100-continue
    command = ["curl", "-sS", "--noproxy", "*", *how, f"{server.url}/detect"]
    reply = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert '"x1":80.0,"y1":80.0,"x2":400.0,"y2":320.0' in reply


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        pytest.param(b"", 400, "empty", id="empty"),
        pytest.param(b"https://example.com/cat.jpg", 400, "not a readable image", id="text"),
        pytest.param(encoded(scene(), "EPS"), 400, "not a readable image", id="postscript"),
        pytest.param(encoded(scene(**BOXES), "JPEG")[:1200], 400, "cut off", id="cut-off"),
        pytest.param(png_header_only(12_000, 12_000), 413, "12000x12000", id="many-pixels"),
        pytest.param(png_header_only(60_000, 60_000), 413, "pixels", id="countless-pixels"),
        pytest.param(png_header_only(1, 100_000_000), 413, "on a side", id="sliver"),
    ],
)
def test_a_bad_photo_is_refused_with_its_cause(server, body, status, cause):
    assert_refused(server.detect(body), status, cause)
    assert_refused(server.client.post("/detect", files={"file": body}), status, cause)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        *[({"threshold": value}, "threshold") for value in ("nan", "inf", "50", "-1", "0,5")],
        *[({"max_detections": value}, "max_detections") for value in ("0", "301", "1.5")],
        ({"classes": "red,gren"}, "unknown class 'gren': did you mean 'green'?"),
    ],
)
def test_a_bad_parameter_is_refused_with_its_cause(server, params, cause):
    assert_refused(server.detect(PHOTO, **params), 422, cause)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([("photo", PHOTO)], "needs a field 'file' or 'image'; it has: 'photo'"),
        ([("file", PHOTO), ("file", PHOTO)], "2 images"),
        ([("file", PHOTO), ("threshold", (None, "0.9"))], "threshold goes in the URL"),
        ([("x", b"")] * 1000, "more than 32 fields"),
    ],
)
def test_a_bad_form_is_refused_with_its_cause(server, files, cause):
    assert_refused(server.client.post("/detect", files=files), 422, cause)


def test_a_broken_form_is_refused(server):
    form = server.client.build_request("POST", "/detect", files={"file": PHOTO}).read()
    assert_refused(server.detect(form[:-50]), 422, "cut off")
    assert_refused(server.detect(form.replace(b" name=", b" game=")), 422, "malformed")


@pytest.fixture(scope="module")
def strict(tiny_model):
    limits = {"max_upload_bytes": "100kB", "upload_memory_bytes": 200_000, "stall_seconds": 4}
    with serving(model=tiny_model, queue_size=1, **limits) as live:
        yield live


def test_too_many_bytes_are_refused_before_they_are_all_sent(strict):
    assert_refused(finish(strict.begin(b"", {"Content-Length": 100_001})), 413, "100,000 bytes")
    unfinished = b"%x\r\n" % 500_000 + bytes(100_001)
    assert_refused(finish(strict.begin(unfinished, {"Transfer-Encoding": "chunked"})), 413, "bytes")
    assert_finds(strict.detect(PHOTO.ljust(100_000, b"\0")), **BOXES)


def test_a_client_that_sends_everything_first_still_hears_the_refusal(strict):
    body = bytes(30_000_000)
    headers = {"Content-Length": len(body), "Connection": "close"}
    assert_refused(finish(strict.begin(body, headers)), 413, "limit")


def test_stalled_uploads_are_bounded_give_way_and_time_out(strict):
    large = PHOTO.ljust(90_000, b"\0")
    stalled = [strict.begin(large[:80_000], {"Content-Length": 90_000}) for _ in range(2)]
    wait_for(lambda: strict.metric("fcos_requests_in_flight") == 2)
    assert_finds(strict.detect(PHOTO), **BOXES)  # they hold no place in the queue of one
    assert_refused(strict.detect(large), 503, "too many uploads")

    wait_for(lambda: strict.detect(large).status_code == 200)
    assert strict.metric("fcos_requests_in_flight") == 2  # so it did not wait for their timeout
    stalled[0].sendall(large[80_000:])
    assert_refused(finish(stalled[0]), 503, "too many uploads")
    assert_refused(finish(stalled[1]), 408, "timed out after 80,000 bytes")
