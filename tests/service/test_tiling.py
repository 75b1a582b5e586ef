"""The grid, the merge, and `tile=true` on a live server."""

import itertools
import random

import numpy as np
import pytest
from PIL import Image

from service.batcher import Rows
from service.canvas import fitted
from service.description import Preprocessing
from service.detector import Detector
from service.merging import DOUBT, merge
from service.query import Query
from service.tiles import MAX_TILES, OVERLAP, Grid
from tests.service.live import finish, serving, wait_for
from tests.service.tiny_model import FAILS, HANGS, assert_finds, encoded, scene

CANVASES = Preprocessing(canvases=((512, 384), (384, 512), (640, 352)), fill=(0, 0, 0))
GRID = Grid.plan((2000, 1500), CANVASES, MAX_TILES)
WHOLE = (512, 384)
LARGE = (512, 384)  # to the tiny model, which sees this at full size in 25 tiles
SPECK = (301, 201, 303, 203)


def sighted(boxes, scores, classes, views=None):
    """What a faultless detector finds in these views: the part of each box that each one sees."""
    results = []
    for view, region in enumerate(GRID.regions):
        parts = np.clip(boxes, np.tile(region[:2], 2), np.tile(region[2:], 2))
        parts = parts - np.tile(region[:2], 2)
        shown = (parts[:, 2:] - parts[:, :2] > 3).all(1) & (views is None or view in views)
        parts = (parts * (1 if view else WHOLE[0] / GRID.size[0])).astype(np.float32)
        rows = parts, np.array(scores, np.float32), np.array(classes)
        results.append(Rows(*(column[shown] for column in rows), 0, 0))
    return results


def merged(results, threshold=0.1, most=100):
    return merge(results, GRID, WHOLE, Query(threshold, np.ones(3, bool), most, tile=True))


def test_tiles_are_few_and_cover_a_photo_of_any_shape_with_overlap():
    rng = random.Random(0)
    sizes = [(rng.randint(900, 9000), rng.randint(900, 9000)) for _ in range(60)]
    for size in [*sizes, (65535, 1), (1, 65535), (20000, 500)]:
        most = rng.randint(6, MAX_TILES)
        grid = Grid.plan(size, CANVASES, most)
        assert 2 <= len(grid.corners) <= most
        assert grid.size == pytest.approx(fitted(size, grid.size), abs=4)
        assert grid.size <= size
        for axis in (0, 1):
            spans = sorted({(r[axis], r[axis + 2]) for r in grid.regions[1:].tolist()})
            assert (spans[0][0], spans[-1][1]) == (0, grid.size[axis])
            for (_, end), (start, _) in itertools.pairwise(spans):
                assert end - start >= OVERLAP * grid.canvas[axis]


@pytest.mark.parametrize(("size", "most"), [((640, 480), 25), ((1, 1), 25), ((4000, 3000), 0)])
def test_there_are_no_tiles_where_they_would_not_help(size, most):
    assert Grid.plan(size, CANVASES, most) is None


@pytest.mark.parametrize("views", [None, range(1, 26)], ids=["with the whole view", "tiles alone"])
def test_an_object_of_any_size_in_any_place_is_found_once_and_whole(views):
    rng = np.random.default_rng(0)
    for _ in range(100):
        size = np.exp(rng.uniform(np.log(8), np.log(GRID.size)))
        corner = rng.uniform(0, GRID.size - size)
        box = np.hstack([corner, corner + size])
        boxes, scores, _ = merged(sighted([box], [0.9], [1], views))
        assert boxes.tolist() == [pytest.approx(box, abs=0.1)]
        if views is None or size.prod() < 300**2:  # a large one needs the whole view's word
            assert scores == pytest.approx([0.9])


def test_neighbours_and_objects_inside_others_stay_apart():
    row = [(x, 300, x + 60, 460) for x in range(200, 900, 50)]
    boxes = [(100, 100, 1500, 1200), (100, 100, 1500, 1200), *row]
    scores = np.linspace(0.9, 0.5, len(boxes))
    found, _, classes = merged(sighted(boxes, scores, [1] + [0] * (len(boxes) - 1)))
    assert found == pytest.approx(np.array(boxes), abs=0.1)
    assert classes.tolist() == [1] + [0] * (len(boxes) - 1)


def test_a_piece_that_no_other_view_completes_is_doubted():
    _, scores, _ = merged(sighted([(400, 100, 700, 200)], [0.9], [0], views=[1]))
    assert scores == pytest.approx([0.9 * DOUBT])


def test_a_part_of_a_close_up_does_not_pass_for_another_object():
    person, hand = (100, 100, 1500, 1400), (150, 150, 260, 260)
    results = sighted([person], [0.8], [0])
    results[1] = sighted([hand], [0.7], [0])[1]
    assert merged(results, 0.5)[0].tolist() == [pytest.approx(person, abs=0.1)]
    results[1] = sighted([hand], [0.7], [1])[1]
    assert merged(results, 0.5)[2].tolist() == [0, 1]


def test_the_threshold_and_the_limit_only_shorten_the_list():
    rng = np.random.default_rng(1)
    corners = rng.uniform(0, 1300, (60, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 200, (60, 2))])
    results = sighted(boxes, rng.uniform(0.1, 1, 60), rng.integers(0, 3, 60), range(0, 26, 2))
    everything = merged(results, 0)[1].tolist()
    assert everything == sorted(everything, reverse=True)
    assert merged(results, 0, most=7)[1].tolist() == everything[:7]
    assert merged(results, 0.5)[1].tolist() == [score for score in everything if score >= 0.5]


def test_tiles_find_what_the_whole_view_misses_in_a_turned_photo(server):
    boxes = {"red": SPECK, "green": (20, 16, 280, 360), "blue": (370, 60, 430, 110)}
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = encoded(scene(LARGE, **boxes).transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert_finds(server.detect(photo), green=boxes["green"], blue=boxes["blue"])
    pictures = server.metric("fcos_batch_size_sum")
    assert_finds(server.detect(photo, tile=True), **boxes)
    assert server.metric("fcos_batch_size_sum") - pictures == 1 + MAX_TILES
    assert_finds(server.detect(photo, tile=True, max_detections=1), red=SPECK)
    assert_finds(server.detect(photo, tile=True, classes="green"), green=boxes["green"])


@pytest.mark.parametrize(
    ("size", "boxes"),
    [
        ((100, 80), {"red": (10, 20, 50, 60)}),
        ((1600, 1200), {"red": (900, 600, 1100, 660)}),
        ((3000, 40), {"red": (2000, 8, 2100, 30)}),
        (LARGE, {}),
    ],
)
def test_a_photo_of_any_shape_may_be_tiled(server, size, boxes):
    assert_finds(server.detect(encoded(scene(size, **boxes)), tile=True), tolerance=5, **boxes)


def test_a_failed_tile_fails_its_photo_and_leaves_nothing_queued(server):
    photo = scene(LARGE)
    photo.putpixel((0, 0), FAILS)
    assert server.detect(encoded(photo), tile=True).status_code == 500
    assert server.metric("fcos_queue_depth") == 0
    assert_finds(server.detect(encoded(scene(LARGE, red=SPECK)), tile=True), red=SPECK)


def test_tiles_count_against_the_queue_and_leave_it_with_their_caller(tiny_model):
    photo, path = encoded(scene(LARGE)), "/detect?tile=true"
    with (
        serving(model=tiny_model, threads=1, queue_size=30) as server,
        server.begin(encoded(scene(background=HANGS))),
    ):
        wait_for(lambda: server.metric("fcos_decode_duration_seconds_count"))
        wait_for(lambda: server.metric("fcos_queue_depth") == 0)
        with server.begin(photo, path=path):
            wait_for(lambda: server.metric("fcos_queue_depth") == 1 + MAX_TILES)
            assert finish(server.begin(photo, path=path)).status_code == 503
        wait_for(lambda: server.metric("fcos_queue_depth") == 0)


@pytest.mark.parametrize("queue_size", [1, 10, 60])
def test_many_tiled_photos_pass_through_a_queue_of_any_size(tiny_model, queue_size):
    photos = [encoded(scene(LARGE, red=(100, 100, 300, 200)))] * 4
    for found in Detector(tiny_model, queue_size=queue_size).detect_many(photos, tile=True):
        assert found.boxes.tolist() == [pytest.approx([100, 100, 300, 200], abs=3)]
