"""A live server with many callers at once."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.live import finish, serving, wait_for
from tests.service.tiny_model import FAILS, HANGS, assert_finds, encoded, scene

QUEUE = 12


def own_box(n):
    return {"red": (8 + 8 * n, 16, 40 + 8 * n, 48 + 4 * n)}


def own_photo(n):
    return encoded(scene(**own_box(n)))


def assert_a_full_round_succeeds(server):
    for n, caller in enumerate([server.begin(own_photo(n)) for n in range(QUEUE // 2)]):
        assert_finds(finish(caller), **own_box(n))


@pytest.fixture(scope="module")
def slow(slow_model):
    with serving(model=slow_model, threads=2, queue_size=QUEUE) as live:
        yield live


def test_concurrent_requests_share_batches_and_get_their_own_results(slow):
    pictures, batches = slow.metric("fcos_batch_size_sum"), slow.metric("fcos_batch_size_count")
    photos = [encoded(scene(**own_box(n), green=(0, 150, 40, 190))) for n in range(QUEUE)]
    paths = itertools.cycle(["/detect?classes=red", "/detect?threshold=0.95", "/detect"])
    callers = [slow.begin(photo, path=next(paths)) for photo in photos]
    for n, caller in enumerate(callers):
        green = {"green": (0, 150, 40, 190)} if n % 3 == 2 else {}
        assert_finds(finish(caller), **own_box(n), **green)
    assert slow.metric("fcos_batch_size_sum") - pictures == QUEUE
    assert slow.metric("fcos_batch_size_count") - batches < QUEUE


def test_a_bad_upload_among_good_ones_fails_alone(slow):
    callers = [slow.begin(own_photo(n)[: 200 if n == 2 else None]) for n in range(5)]
    assert finish(callers.pop(2)).status_code == 400
    for n, caller in zip((0, 1, 3, 4), callers, strict=True):
        assert_finds(finish(caller), **own_box(n))


def test_the_work_of_callers_who_hang_up_is_dropped(slow):
    pictures = slow.metric("fcos_batch_size_sum")
    callers = [slow.begin(own_photo(n)) for n in range(QUEUE)]
    wait_for(lambda: slow.metric("fcos_queue_depth") < slow.metric("fcos_requests_in_flight"))
    callers.append(slow.begin(b"half", {"Content-Length": 8}))
    for caller in callers:
        caller.close()
    wait_for(lambda: slow.metric("fcos_requests_in_flight") == slow.metric("fcos_queue_depth") == 0)
    assert_a_full_round_succeeds(slow)
    assert slow.metric("fcos_batch_size_sum") - pictures < QUEUE + QUEUE // 2
    assert slow.metric("fcos_rejections_total", reason="hung_up") > 1
    assert "Traceback" not in slow.log


def test_overload_is_refused_cleanly_and_passes(slow):
    with ThreadPoolExecutor(40) as callers:
        replies = list(callers.map(slow.detect, [own_photo(n % 20) for n in range(40)]))
    for n, reply in enumerate(replies):
        if reply.status_code == 503:
            assert reply.headers["Retry-After"] == "1"
        else:
            assert_finds(reply, **own_box(n % 20))
    refused = sum(reply.status_code == 503 for reply in replies)
    assert 0 < refused <= 40 - QUEUE
    assert slow.metric("fcos_rejections_total", reason="queue_full") == refused
    assert_a_full_round_succeeds(slow)


def test_a_failed_batch_is_an_error_for_its_callers_only(server):
    failing = encoded(scene(background=FAILS))
    assert server.detect(failing).json() == {"detail": "the model failed: the log has the cause"}
    assert server.client.get("/healthz").status_code == 200
    assert_a_full_round_succeeds(server)

    assert [server.detect(failing).status_code for _ in range(5)] == [500] * 5
    assert server.client.get("/healthz").json() == {"detail": "the last 5 batches failed"}
    assert_a_full_round_succeeds(server)
    assert server.client.get("/healthz").status_code == 200


def test_behind_a_hung_model_the_queue_is_bounded_and_everyone_gets_an_answer(tiny_model):
    limits = {"queue_size": 2, "deadline_seconds": 3, "hung_seconds": 0.5}
    with serving(model=tiny_model, threads=1, **limits) as server:
        callers = [server.begin(encoded(scene(background=HANGS)))]
        wait_for(lambda: server.client.get("/healthz").status_code == 503)
        assert "running for over 0.5 seconds" in server.client.get("/readyz").json()["detail"]

        callers += [server.begin(own_photo(n)) for n in range(2)]
        wait_for(lambda: server.metric("fcos_queue_depth") == 2)
        assert finish(server.begin(b"", {"Content-Length": 1000})).status_code == 503  # unsent

        assert [finish(caller).status_code for caller in callers] == [504] * 3
        assert server.metric("fcos_queue_depth") == 0
