"""The pages at `/` and `/docs`, in headless Chromium."""

import json
import shutil
import subprocess

import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.service.live import PATIENCE, environment, needs, serving
from tests.service.tiny_model import encoded, scene, write_model

pytestmark = needs("chromium")

KEY = "s3cret-clé"
MARKUP = "<b>x</b>"
RED, GREEN = (40, 60, 120, 140), (160, 20, 240, 60)
SCENE = scene(red=RED, green=GREEN)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET += ["--disable-gpu", "--disable-quic", "--no-first-run"]
HAND_OVER = """([type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "image.png"));
    document.dispatchEvent(type === "drop"
        ? new DragEvent(type, {dataTransfer: data})
        : new ClipboardEvent(type, {clipboardData: data}));
}"""

expect.set_options(timeout=PATIENCE * 1000)
pillow_heif.register_heif_opener()


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("markup"), labels=(MARKUP, "green", "blue"))
    with serving(model=model, api_key=KEY) as live:
        yield live


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser.new_page()
        browser.close()


@pytest.fixture
def page(tab, server):
    """The page of a server with no key. No script may fail."""
    faults = []

    def note(fault):
        faults.append(fault)

    tab.on("pageerror", note)
    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.goto(server.url)
    expect(tab.get_by_label("Threshold")).to_have_value("0.6")
    yield tab
    tab.remove_listener("pageerror", note)
    assert not faults


def file(data, name="photo"):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def turned(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = SCENE.transpose(Image.Transpose.ROTATE_90)
    return encoded(stored, format, exif=exif.tobytes(), quality=95)


def assert_shows(page, *boxes):
    """The photo is upright on the screen, with an outline on each of these boxes."""
    outlines = page.locator("#boxes div")
    expect(outlines).to_have_count(len(boxes))
    photo = page.locator("#photo").bounding_box()
    scale = SCENE.width / photo["width"]
    assert photo["height"] * scale == pytest.approx(SCENE.height, abs=1)
    for outline, box in zip(outlines.all(), boxes[::-1], strict=True):
        on_screen = outline.bounding_box()
        x, y = on_screen["x"] - photo["x"], on_screen["y"] - photo["y"]
        corners = x, y, x + on_screen["width"], y + on_screen["height"]
        assert [scale * corner for corner in corners] == pytest.approx(box, abs=3)
    colour = page.locator("#photo").evaluate("""photo => {
        const pen = new OffscreenCanvas(256, 192).getContext("2d");
        pen.drawImage(photo, 0, 0);
        return [...pen.getImageData(60, 120, 1, 1).data];
    }""")
    assert colour == pytest.approx([255, 0, 0, 255], abs=10)


def test_boxes_lie_on_their_objects_in_any_kind_of_photo(page):
    for photo in (encoded(SCENE, "JPEG"), *map(turned, ("JPEG", "HEIF", "WEBP", "TIFF"))):
        page.set_input_files("#file", file(photo))
        assert_shows(page, RED, GREEN)


def test_a_photo_may_be_dropped_or_pasted_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate(HAND_OVER, ["drop", list(encoded(SCENE))])
    assert_shows(page, RED, GREEN)
    page.evaluate(HAND_OVER, ["paste", list(encoded(scene(red=RED)))])
    assert_shows(page, RED)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_keyboard_reaches_the_photo_the_threshold_and_the_classes(page):
    # Playwright turns interception on without waiting, so a key press just after could beat it.
    page.on("filechooser", lambda _: None)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(file(encoded(SCENE)))
    assert_shows(page, RED, GREEN)
    expect(page.locator("#timings dt")).to_have_text(["decode", "queue", "inference", "total"])
    for key in ("Tab", "End", "ArrowLeft"):
        page.keyboard.press(key)
    assert_shows(page, RED)
    for key in ("Home", "Tab", *"GREEN", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#found li")).to_have_text(["green0.90"])


def test_an_error_is_shown_and_the_next_photo_clears_it(page):
    page.set_input_files("#file", file(b"text"))
    expect(page.get_by_role("alert")).to_contain_text("not a readable image")
    page.set_input_files("#file", file(encoded(SCENE)))
    assert_shows(page, RED, GREEN)
    expect(page.locator("#error")).to_be_hidden()


@needs("curl")
def test_with_a_key_names_stay_text_and_the_curl_line_runs(page, locked, tmp_path):
    photo = tmp_path / "it's <i>$HOME; a,b.png"
    photo.write_bytes(encoded(SCENE))
    page.goto(locked.url)
    page.set_input_files("#file", photo)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    assert_shows(page, RED, GREEN)

    page.get_by_label("Classes").fill(MARKUP)
    page.get_by_label("tiles").check()
    expect(page.locator("#boxes span")).to_have_text([f"{MARKUP} 1.00"])
    expect(page.locator("#found span")).to_have_text([MARKUP])
    assert page.locator("b, i").count() == 0

    line = page.locator("#curl").inner_text()
    assert "tile=true" in line
    assert KEY not in line
    env = environment(api_key=KEY) | {"no_proxy": "127.0.0.1"}
    reply = json.loads(subprocess.check_output(["sh", "-c", line], cwd=tmp_path, env=env))
    assert [found["label"] for found in reply["detections"]] == [MARKUP]


def test_the_api_page_needs_nothing_from_outside(page, server):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{server.url}/docs")
    expect(page.locator(".opblock-summary-path", has_text="/hf/object-detection")).to_be_visible()
    assert page.evaluate("ui.getConfigs().validatorUrl") is None
    assert {url.startswith((server.url, "data:")) for url in asked} == {True}
