"""A real Prometheus scrapes two real replicas, and runs the dashboard's queries."""

import json
import math
import re
import shutil

import httpx
import yaml

from tests.docker.programs import DOCKER, free_port, need, run, running, wait_for
from tests.service.tiny_model import encoded, scene

CONFIG = DOCKER / "prometheus" / "prometheus.yml"


def shipped_queries():
    panels = json.loads((DOCKER / "grafana" / "dashboard.json").read_text())["panels"]
    scaler = yaml.safe_load((DOCKER / "kubernetes" / "gpu" / "scaled-object.yaml").read_text())
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    queries += [trigger["metadata"]["query"] for trigger in scaler["spec"]["triggers"]]
    return {query.replace("$__rate_interval", "1m") for query in queries}


def test_the_config_is_valid():
    assert "SUCCESS" in run("promtool", "check", "config", CONFIG)


def test_route_filters_take_in_every_protocol_and_nothing_else(stack):
    paths = stack.add_replica().client.get("/openapi.json").json()["paths"]
    texts = [*shipped_queries(), CONFIG.with_name("alerts.yml").read_text()]
    [pattern] = set(re.findall('route=~?"(.*?)"', "\n".join(texts)))
    matched = {path for path in paths if re.fullmatch(pattern, path)}
    assert matched == {path for path, methods in paths.items() if "post" in methods}


def test_every_query_returns_data(stack, tmp_path):
    need("prometheus")
    config = yaml.safe_load(CONFIG.read_text())
    [job] = config["scrape_configs"]
    # Prometheus asks only the system's name server, so it is given the addresses instead.
    [discovery] = job.pop("dns_sd_configs")
    assert (discovery["names"], discovery["port"]) == (["detector"], 8000)
    *live, dead = (f"127.0.0.{n}:{stack.port}" for n in (2, 3, 4))  # the last raises an alert
    job["static_configs"] = [{"targets": [*live, dead]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(CONFIG.with_name("alerts.yml"), tmp_path)
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    options.append(f"--web.listen-address={address}")
    stack.enter_context(running("prometheus", *options, cwd=tmp_path))
    prometheus = stack.enter_context(httpx.Client(base_url=f"http://{address}", trust_env=False))
    stack.add_replica()
    stack.add_replica()
    client = stack.start_balancer()
    wait_for(lambda: prometheus.get("/-/ready").is_success)

    def has_data(query):
        reply = prometheus.get("/api/v1/query", params={"query": query})
        series = reply.raise_for_status().json()["data"]["result"]
        series = [one for one in series if math.isfinite(float(one["value"][1]))]
        instances = {one["metric"].get("instance") for one in series}
        return instances in ({None}, set(live))  # a total, or a line for each replica

    empty = shipped_queries()

    def all_have_data():
        client.post("/detect", content=encoded(scene(red=(40, 30, 120, 90)))).raise_for_status()
        while empty and has_data(query := min(empty)):
            empty.remove(query)
        return not empty

    try:
        wait_for(all_have_data)
    finally:
        print("First query without data:", min(empty, default=None))
