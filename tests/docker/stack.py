"""The compose stack without Docker: real replicas and nginx, and a stand-in for Docker's DNS.

As in Docker, the replicas share a port and each has its own address, here in 127.0.0.0/8.
"""

import itertools
import os
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from dnslib import QTYPE, RR, A
from dnslib.server import DNSLogger, DNSServer

from tests.docker.programs import DOCKER, free_port, need, replaced, run, running, wait_for
from tests.service.live import serving

NOBODY = 65534


class Stack(ExitStack):
    def __init__(self, model):
        super().__init__()
        if sys.platform != "linux":
            pytest.skip("needs Linux, where all of 127.0.0.0/8 is loopback")
        self.model, self.port = model, free_port()
        self.listed = []  # the addresses that DNS gives for `detector`
        self._hosts = (f"127.0.0.{n}" for n in itertools.count(2))

    def add_replica(self, host=None, **settings):
        host = host or next(self._hosts)
        settings = {"model": self.model, "host": host, "port": self.port, "threads": 1, **settings}
        replica = self.enter_context(serving(**settings))
        replica.host = host
        replica.client.base_url = f"http://{host}:{self.port}"
        self.listed = sorted({*self.listed, host})
        return replica

    def unlist(self, replica):
        self.listed = [host for host in self.listed if host != replica.host]

    def resolve(self, request, handler):
        reply = request.reply()
        if request.q.qname == "detector" and request.q.qtype == QTYPE.A:
            for host in self.listed:
                reply.add_answer(RR(request.q.qname, rdata=A(host), ttl=600))  # Docker's TTL
        return reply

    def start_balancer(self, upload_limit="64MiB"):
        """Starts nginx, and returns its client."""
        version = re.search(r"(\d+)\.(\d+)\.(\d+)", run("sh", "-c", f"{need('nginx')} -v 2>&1"))
        if tuple(map(int, version.groups())) < (1, 27, 3):
            pytest.skip("needs nginx 1.27.3 or later: see .ci/install-tools")
        dns = DNSServer(self, "127.0.0.1", 0, logger=DNSLogger(logf=lambda line: None))
        dns.start_thread()
        self.callback(dns.server.server_close)
        self.callback(dns.stop)

        folder, port = Path(self.enter_context(tempfile.TemporaryDirectory())), free_port()
        paths = {"/tmp/": f"{folder}/"}
        addresses = {
            "127.0.0.11:53": f"127.0.0.1:{dns.server.server_address[1]}",
            "detector:8000": f"detector:{self.port}",
            "listen 8080": f"listen 127.0.0.1:{port}",
        }
        for name, changes in (("nginx.conf", paths | addresses), ("start.sh", paths)):
            copy = folder / "shipped" / name
            copy.parent.mkdir(exist_ok=True)
            copy.write_text(replaced((DOCKER / "nginx" / name).read_text(), changes))

        self.log = folder / "log"
        log = self.enter_context(self.log.open("a"))
        options = {"stdout": log, "stderr": log}
        options["env"] = os.environ | {"FCOS_MAX_UPLOAD_BYTES": upload_limit}
        if os.geteuid() == 0:  # the image does not run it as root
            options |= {"user": NOBODY, "group": NOBODY}
            for path in (folder, *folder.rglob("*")):
                os.chown(path, NOBODY, NOBODY)
        nginx = self.enter_context(running("sh", folder / "shipped" / "start.sh", **options))
        self.callback(lambda: print(self.log.read_text()[-4000:]))  # shown if the test fails
        url = f"http://127.0.0.1:{port}"
        client = self.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
        expected = 200 if self.listed else 503
        wait_for(lambda: client.get("/readyz").status_code == expected, nginx)
        return client


def served(replica):
    """How many detection requests a replica has answered."""
    return replica.metric("fcos_request_duration_seconds_count", route="/detect", status="200")
