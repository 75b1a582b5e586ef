"""Holds a server of its own at ten times its capacity, on loopback, and judges how it coped.

From the checkout, on Linux: python -m benchmarks.soak [--seconds 600] [--model FOLDER]
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.inputs import twelve_megapixels
from service.description import BUNDLED
from tests.conftest import PHOTOS
from tests.service.live import Server, serving
from tests.service.tiny_model import encoded

OVERLOAD = 10
LARGE_SHARE = 0.15  # of good photos
BAD_SHARE = 0.1  # of requests, as is the next
HANG_UP_SHARE = 0.1
MAX_CONNECTIONS = 800
PATIENCE = 90  # seconds: longer than the server's deadline
CAPACITY_SECONDS = 15


@dataclass(frozen=True)
class Upload:
    data: bytes
    status: int  # what an idle server answers,
    reply: dict[str, Any]  # and with what


class Soak:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.rng = random.Random(0)
        self.outcomes: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.successes: list[float] = []  # when each came
        self.resident: list[float] = []  # MB, each second

        files = sorted(PHOTOS.glob("*.jpg"))
        self.small = [self.learn(file.read_bytes(), 200) for file in files]
        self.large = [self.learn(twelve_megapixels(file), 200) for file in files]
        bad = [b"", b"not a photo", self.small[0].data[:5000], self.large[0].data[:1_000_000]]
        self.bad = [self.learn(data, 400) for data in bad]
        self.bad.append(self.learn(encoded(Image.new("1", (12_000, 12_000))), 413))

    def learn(self, data: bytes, status: int) -> Upload:
        reply = self.server.detect(data)
        if reply.status_code != status:
            sys.exit(f"the idle server answered {reply.status_code}, not {status}: {reply.text}")
        return Upload(data, status, reply.json())

    def good(self) -> Upload:
        return self.rng.choice(self.large if self.rng.random() < LARGE_SHARE else self.small)

    async def exchange(self, line: str, body: bytes = b"") -> tuple[int, bytes, bytes]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        with closing(writer):
            writer.write(request_head(line, len(body)))
            writer.write(body)
            await writer.drain()
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(re.findall(rb"content-length: (\d+)", head)[0])
            return int(head.split()[1]), head, await reader.readexactly(length)

    async def call(self, upload: Upload) -> None:
        try:
            exchange = self.exchange("POST /detect", upload.data)
            status, head, body = await asyncio.wait_for(exchange, PATIENCE)
        except (OSError, EOFError) as error:
            self.faults[type(error).__name__] += 1
            return
        reply = json.loads(body)
        if status == upload.status == 200 and same_result(reply, upload.reply):
            self.outcomes["right answer"] += 1
            self.successes.append(time.monotonic())
        elif (status, reply) == (upload.status, upload.reply):
            self.outcomes[f"bad upload, {status}"] += 1
        elif "detail" in reply and (status == 504 or (status == 503 and b"retry-after" in head)):
            self.outcomes[f"refused, {status}"] += 1
        else:
            self.faults[f"a wrong reply with status {status}"] += 1

    async def hang_up(self, upload: Upload) -> None:
        """Leaves in mid-upload, or while queued or running."""
        sent = self.rng.choice([len(upload.data) // 2, len(upload.data)])
        with suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
            with closing(writer):
                writer.write(request_head("POST /detect", len(upload.data)) + upload.data[:sent])
                await asyncio.wait_for(reader.read(1), self.rng.uniform(0, 15))
        self.outcomes["hung up"] += 1

    async def capacity(self) -> float:
        """Right answers a second, for the good photos alone, with enough callers to fill it."""
        end = time.monotonic() + CAPACITY_SECONDS

        async def caller() -> None:
            while time.monotonic() < end:
                await self.call(self.good())

        began = time.monotonic()
        threads = self.server.client.get("/model").json()["threads"]
        await asyncio.gather(*(caller() for _ in range(max(16, 4 * threads))))
        return sum(at > began for at in self.successes) / (time.monotonic() - began)

    async def overload(self, rate: float, seconds: float) -> tuple[float, float]:
        """Poisson arrivals that never wait for replies. Returns the offered and success rates."""
        calls: set[asyncio.Task[None]] = set()
        began = due = time.monotonic()
        offered = 0
        watcher = asyncio.create_task(self.watch())
        while (due := due + self.rng.expovariate(rate)) < began + seconds:
            await asyncio.sleep(due - time.monotonic())
            if len(calls) >= MAX_CONNECTIONS:
                continue
            draw = self.rng.random()
            upload = self.rng.choice(self.bad) if draw < BAD_SHARE else self.good()
            act = self.hang_up if draw > 1 - HANG_UP_SHARE else self.call
            calls.add(task := asyncio.create_task(act(upload)))
            task.add_done_callback(calls.discard)
            offered += 1
        elapsed, served = time.monotonic() - began, sum(at > began for at in self.successes)
        watcher.cancel()
        await asyncio.gather(*calls)
        return offered / elapsed, served / elapsed

    async def watch(self) -> None:
        while True:
            self.resident.append(self.memory("VmRSS"))
            try:
                status, _, _ = await asyncio.wait_for(self.exchange("GET /healthz"), 2)
            except (OSError, EOFError):
                status = 0
            if status != 200:
                self.faults["a failed health check"] += 1
            await asyncio.sleep(1)

    def memory(self, field: str) -> float:
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e6

    async def verdicts(self, seconds: float) -> list[tuple[bool, str]]:
        idle = self.memory("VmRSS")
        capacity = await self.capacity()
        print(f"capacity: {capacity:.1f} photos/s; resident before the load: {idle:.0f} MB")
        self.outcomes.clear()
        # The margin keeps the random arrivals from averaging just under the mark.
        offered, served = await self.overload(1.1 * OVERLOAD * capacity, seconds)
        print("outcomes:", dict(sorted(self.outcomes.items())))
        quarter = max(1, len(self.resident) // 4)
        early = statistics.median(self.resident[quarter : 2 * quarter])
        late = statistics.median(self.resident[-quarter:])
        peak = self.memory("VmHWM")
        after = self.server.detect(self.small[0].data)
        return [
            (
                offered >= OVERLOAD * capacity,
                f"offered {offered / capacity:.1f} times capacity for {seconds:g} s",
            ),
            (
                not self.faults,
                f"only right answers and clean refusals; faults: {dict(self.faults) or 'none'}",
            ),
            (
                served > 0.8 * capacity,
                f"throughput over 80% of capacity: {served:.1f}/s, {served / capacity:.0%}",
            ),
            (peak < 1000, f"resident memory under 1 GB: at most {peak:.0f} MB"),
            (
                late < 1.05 * early,
                f"memory flat within 5%: {early:.0f} MB in the second quarter, {late:.0f} MB in "
                "the last",
            ),
            (
                after.status_code == 200 and "Traceback" not in self.server.log,
                "answers afterwards, and logged no exception",
            ),
        ]


def request_head(line: str, length: int) -> bytes:
    return f"{line} HTTP/1.1\r\nHost: soak\r\nContent-Length: {length}\r\n\r\n".encode()


def same_result(reply: dict[str, Any], alone: dict[str, Any]) -> bool:
    """Up to rounding, which may differ with the size of a batch."""

    def numbers(result: dict[str, Any]) -> list[float]:
        rows = [(d["class_id"], d["score"], *d["box"].values()) for d in result["detections"]]
        return [result["width"], result["height"], *(n for row in sorted(rows) for n in row)]

    ours, theirs = numbers(reply), numbers(alone)
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0.002, atol=0.11)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--model", type=Path, default=BUNDLED)
    options = parser.parse_args()
    if not 10 <= options.seconds <= 3600:
        parser.error("--seconds must be from 10 to 3600")
    with serving(model=options.model, device="auto") as server:
        verdicts = asyncio.run(Soak(server).verdicts(options.seconds))
    for met, text in verdicts:
        print(f"{'met' if met else 'missed':7}{text}")
    sys.exit(0 if all(met for met, _ in verdicts) else 1)


if __name__ == "__main__":
    main()
