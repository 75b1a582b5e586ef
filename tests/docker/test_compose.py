"""The stack as `docker compose config` resolves it. No container runs."""

import json
import os
from pathlib import Path

import pytest
import yaml
from pydantic import ByteSize, TypeAdapter

from service.settings import Settings
from tests.conftest import ROOT
from tests.docker.programs import DOCKER, run


def services(*overrides, **variables):
    files = [f"--file={file}" for file in ("compose.yaml", *overrides)]
    arguments = [*files, f"--env-file={os.devnull}", "config", "--format=json"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return json.loads(run("docker-compose", *arguments, cwd=ROOT, env=environment))["services"]


@pytest.fixture(scope="module")
def stack():
    return services()


def test_ports_are_on_localhost_and_replicas_have_none(stack):
    published = {
        name: [f"{port['host_ip']}:{port['published']}" for port in service.get("ports", [])]
        for name, service in stack.items()
    }
    assert published == {
        "detector": [],
        "balancer": ["127.0.0.1:8000"],
        "prometheus": ["127.0.0.1:9090"],
        "grafana": ["127.0.0.1:3000"],
    }


def test_every_mounted_file_exists(stack):
    volumes = [volume for service in stack.values() for volume in service.get("volumes", [])]
    sources = [Path(volume["source"]) for volume in volumes if volume["type"] == "bind"]
    assert sources
    assert [source for source in sources if not source.exists()] == []


def test_grafana_has_no_account_and_visitors_can_only_look(stack):
    environment = stack["grafana"]["environment"]
    assert environment["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert environment["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_every_panel_uses_the_provisioned_data_source(stack):
    provisioned = DOCKER / "grafana/provisioning/datasources/prometheus.yml"
    [source] = yaml.safe_load(provisioned.read_text())["datasources"]
    panels = json.loads((DOCKER / "grafana/dashboard.json").read_text())["panels"]
    assert {p["datasource"]["uid"] for p in panels if p["type"] != "row"} == {source["uid"]}
    assert source["url"] == f"http://prometheus:{stack['prometheus']['ports'][0]['target']}"


def test_both_upload_limits_default_to_the_services(stack):
    for name in ("detector", "balancer"):
        limit = TypeAdapter(ByteSize).validate_python(
            stack[name]["environment"]["FCOS_MAX_UPLOAD_BYTES"]
        )
        assert limit == Settings.model_fields["max_upload_bytes"].default


def test_every_setting_reaches_the_replicas_except_those_that_the_image_fixes():
    variables = {f"FCOS_{name.upper()}": "1234" for name in Settings.model_fields}
    stack = services(**variables)
    for fixed in ("FCOS_HOST", "FCOS_PORT", "FCOS_MODEL", "FCOS_DEVICE"):
        del variables[fixed]
    assert stack["detector"]["environment"] == variables
    assert stack["balancer"]["environment"] == {"FCOS_MAX_UPLOAD_BYTES": "1234"}


def test_containers_get_time_to_finish_their_requests(stack):
    defaults = Settings.model_construct()
    assert stack["detector"]["stop_grace_period"] == "1m10s"
    assert defaults.drain_seconds + defaults.deadline_seconds < 70


def test_the_overrides_combine():
    overrides = "docker/compose.gpu.yaml", "docker/compose.model.yaml"
    detector = services(*overrides, FCOS_MODEL="runs/mine/model", REPLICAS="3")["detector"]
    [device] = detector["deploy"]["resources"]["reservations"]["devices"]
    [volume] = detector["volumes"]
    assert (detector["build"]["target"], device["capabilities"]) == ("gpu", ["gpu"])
    assert (volume["source"], volume["target"]) == (str(ROOT / "runs/mine/model"), "/model")
    assert detector["deploy"]["replicas"] == 3
