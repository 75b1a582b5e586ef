"""What a caller sees of nginx: refusals in the service's own form, and no metrics."""

import http.client
import re
import socket
from contextlib import closing

import pytest
from pydantic import ByteSize, TypeAdapter

from tests.docker.programs import need, wait_for
from tests.docker.stack import Stack
from tests.service.tiny_model import HANGS, assert_finds, encoded, scene

BOX = (40, 30, 120, 90)
PHOTO = encoded(scene(red=BOX))
LIMIT = 20_000_000
KEY = {"Authorization": "Bearer key"}


@pytest.fixture(scope="module")
def client(model):
    need("nginx")
    with Stack(model) as stack:
        stack.add_replica(api_key="key", max_upload_bytes="20MB")
        yield stack.start_balancer("20MB")


def test_forms_parameters_and_headers_pass_through(client):
    reply = client.post(
        "/detect?classes=red",
        files={"file": encoded(scene(red=BOX, green=(150, 100, 200, 150)))},
        headers=KEY | {"X-Request-ID": "mine"},
    )
    assert_finds(reply, red=BOX)
    assert reply.headers["x-request-id"] == "mine"


@pytest.mark.parametrize("chunked", [False, True])
def test_the_upload_limit_is_the_services_to_the_byte(client, chunked):
    def send(size):
        body = PHOTO.ljust(size, b"\0")
        return client.post("/detect", content=iter([body]) if chunked else body, headers=KEY)

    assert_finds(send(LIMIT), red=BOX)
    refusal = send(LIMIT + 1)
    assert (refusal.status_code, refusal.headers["content-type"]) == (413, "application/json")
    assert refusal.json() == {"detail": f"the upload is over the limit of {LIMIT} bytes"}


@pytest.mark.parametrize("size", ["5000", "4KiB", "1.5 mb", "2m"])
def test_nginx_reads_a_size_as_the_service_does(stack, size):
    limit = int(TypeAdapter(ByteSize).validate_python(size))
    refusal = stack.start_balancer(size).post("/detect", content=bytes(limit + 1))
    assert f" {limit} bytes" in refusal.json()["detail"]


def test_a_refusal_sent_during_a_large_upload_reaches_the_caller(client):
    assert client.post("/detect", content=bytes(LIMIT)).status_code == 401


@pytest.mark.parametrize(
    "path",
    [
        *("/metrics", "/metrics/", "/metrics?x=1", "/metrics.html", "//metrics", "/%6detrics"),
        *("/metrics%0A", "/docs/../metrics", "/metrics/..", "/metrics%2F..", "/METRICS"),
    ],
)
def test_metrics_are_not_served(client, path):
    # httpx would tidy the path.
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        connection.request("GET", path, headers=KEY)
        reply = connection.getresponse()
        assert (reply.status, reply.headers["content-type"]) == (404, "application/json")


def assert_unavailable(reply):
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert reply.headers["content-type"] == "application/json"


def fill(stack, replica):
    """Gives a replica one photo that never ends, and another for its only place in the queue."""

    def send(photo):
        head = f"POST /detect HTTP/1.1\r\nHost: test\r\nContent-Length: {len(photo)}\r\n\r\n"
        connection = stack.enter_context(socket.create_connection((replica.host, stack.port)))
        connection.sendall(head.encode() + photo)

    decoded = replica.metric("fcos_decode_duration_seconds_count")
    send(encoded(scene(background=HANGS)))
    wait_for(lambda: replica.metric("fcos_decode_duration_seconds_count") > decoded)
    wait_for(lambda: replica.metric("fcos_queue_depth") == 0)
    send(PHOTO)
    wait_for(lambda: replica.metric("fcos_queue_depth") == 1)


def test_from_no_replica_to_busy_ones_and_back(stack):
    client = stack.start_balancer()
    assert_unavailable(client.post("/detect", content=PHOTO))

    first, second = stack.add_replica(queue_size=1), stack.add_replica(queue_size=1)
    fill(stack, first)
    wait_for(lambda: client.post("/detect", content=PHOTO).is_success)
    for photo in [PHOTO, PHOTO.ljust(LIMIT, b"\0")] * 3:
        assert_finds(client.post("/detect", content=photo), red=BOX)
    assert first.metric("fcos_rejections_total", reason="queue_full") > 0

    fill(stack, second)
    for _ in range(10):
        reply = client.post("/detect", content=PHOTO)
        assert_unavailable(reply)
        assert "x-request-id" in reply.headers  # a replica's own answer: none was shut out
    assert client.get("/model").status_code == 200

    for replica in (first, second):
        replica.process.kill()
        replica.process.wait()
    reply = client.post("/detect", content=PHOTO)
    assert_unavailable(reply)
    assert "no replica" in reply.json()["detail"]


def test_an_address_that_has_gone_silent_is_passed_over(stack):
    # Linux ignores connections to a full backlog, just as a removed container's address does.
    address = ("127.0.0.99", stack.port)
    stack.enter_context(socket.create_server(address, backlog=0))
    stack.enter_context(socket.create_connection(address))
    stack.listed.append(address[0])
    stack.add_replica()
    client = stack.start_balancer()
    for _ in range(2):
        assert_finds(client.post("/detect", content=PHOTO), red=BOX)
    assert re.search("timed out. while connecting.*POST", stack.log.read_text())
