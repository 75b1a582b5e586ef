"""A real API server judges the manifests. No pod runs."""

import secrets
import subprocess

import httpx
import pytest
import yaml

from tests.docker.programs import DOCKER, free_port, need, run, running, wait_for


def rendered(variant):
    documents = yaml.safe_load_all(run("kubectl", "kustomize", DOCKER / "kubernetes" / variant))
    return {document["kind"]: document for document in documents}


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    token, port = secrets.token_hex(), free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    etcd = [
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    apiserver = [
        f"--etcd-servers={store}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=test",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    server = f"https://127.0.0.1:{port}"
    command = [need("kubectl"), f"--server={server}", f"--token={token}", "--cache-dir=cache"]
    command += ["--certificate-authority=apiserver.crt", "--kubeconfig=/dev/null"]

    def kubectl(*arguments, documents=()):
        return subprocess.run(
            [*command, *arguments],
            input=yaml.safe_dump_all(documents),
            capture_output=True,
            text=True,
            cwd=folder,
        )

    with (
        running("etcd", *etcd, cwd=folder),
        running("kube-apiserver", *apiserver, cwd=folder) as process,
        httpx.Client(verify=False, headers={"Authorization": f"Bearer {token}"}) as client,
    ):
        try:
            wait_for(lambda: client.get(f"{server}/readyz").is_success, process)
            yield kubectl
        finally:
            process.kill()  # its graceful shutdown takes seconds


@pytest.mark.parametrize("variant", ["base", "gpu"])
def test_the_api_server_accepts_the_manifests_as_restricted_pods(kubectl, variant):
    documents = rendered(variant)
    documents.pop("ScaledObject", None)  # KEDA's own kind
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    metadata = {"name": variant, "labels": labels}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    apply = ["apply", "-n", variant, "--validate=strict", "--warnings-as-errors", "-f", "-"]

    done = kubectl(*apply, documents=[namespace, *documents.values()])

    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" created") == len(documents) + 1

    documents["Deployment"]["spec"]["template"]["spec"]["containerz"] = []
    assert "containerz" in kubectl(*apply, documents=[documents["Deployment"]]).stderr


@pytest.mark.parametrize("variant", ["base", "gpu"])
def test_the_service_and_the_budget_select_the_pods(variant):
    documents = rendered(variant)
    labels = documents["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert documents["Service"]["spec"]["selector"] == labels
    assert documents["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels


def test_the_service_name_cannot_become_a_setting():
    """With service links, Kubernetes sets FCOS_PORT=tcp://... in every pod."""
    pod = rendered("base")["Deployment"]["spec"]["template"]["spec"]
    assert pod["enableServiceLinks"] is False


def test_the_gpu_overlay_has_a_gpu_and_one_autoscaler():
    documents = rendered("gpu")
    [container] = documents["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "fcos:gpu"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert "HorizontalPodAutoscaler" not in documents
    target = documents["ScaledObject"]["spec"]["scaleTargetRef"]
    assert target["name"] == documents["Deployment"]["metadata"]["name"]
