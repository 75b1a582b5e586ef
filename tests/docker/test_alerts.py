from pathlib import Path

import yaml

from tests.docker.programs import DOCKER, run

CASES = Path(__file__).with_name("alert_cases.yml")


def test_alerts_fire_on_their_faults_and_not_on_a_healthy_service():
    assert "SUCCESS" in run("promtool", "test", "rules", CASES)


def test_every_alert_has_a_case_that_fires_it():
    [group] = yaml.safe_load((DOCKER / "prometheus" / "alerts.yml").read_text())["groups"]
    cases = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for case in cases for check in case.get("alert_rule_test", [])]
    fired = {check["alertname"] for check in checks if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in group["rules"]}
