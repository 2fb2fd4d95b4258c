"""Every overlay before a real API server, and its containers' commands and probes on the real image."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest
import yaml

from tools.deploy.containers import DEPLOY, Image, answers, check_walk_through, fetch, running
from tools.deploy.test_cloudify import rendered

OVERLAYS = sorted(folder.name for folder in (DEPLOY / "kubernetes").iterdir())
Kubectl = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory: pytest.TempPathFactory, credentials: Path) -> Iterator[Kubectl]:
    work = tmp_path_factory.mktemp("cluster")
    (work / "tokens").write_text("check,admin,admin,system:masters\n")
    key, etcd = credentials / "tls.key", "http://127.0.0.1:2379"
    server = [
        *("kube-apiserver", f"--etcd-servers={etcd}", f"--cert-dir={work}", f"--token-auth-file={work}/tokens"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--service-cluster-ip-range=10.96.0.0/24", "--service-account-issuer=https://127.0.0.1"),
        *(f"--service-account-key-file={credentials}/tls.crt", f"--service-account-signing-key-file={key}"),
    ]

    def call(*args: object, text: str = "") -> subprocess.CompletedProcess[str]:
        client = ["kubectl", "--server=https://127.0.0.1:6443", "--token=check", "--kubeconfig=/dev/null"]
        client += [f"--certificate-authority={work}/apiserver.crt", f"--cache-dir={work}/cache"]
        return subprocess.run([*client, *map(str, args)], input=text, capture_output=True, text=True)

    store = ["etcd", f"--data-dir={work}/etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    with running(store, answers(2379, "/health")), running(server, lambda: call("get", "--raw=/readyz").stdout == "ok"):
        yield call


def apply(kubectl: Kubectl, name: str, manifests: str) -> subprocess.CompletedProcess[str]:
    # A hostPath volume is all that keeps the edge's pods from the strictest standard.
    standard = "privileged" if "hostPath" in manifests else "restricted"
    kubectl("create", "namespace", name).check_returncode()
    kubectl("label", "namespace", name, f"pod-security.kubernetes.io/warn={standard}").check_returncode()
    return kubectl("apply", "-n", name, "--validate=strict", "--warnings-as-errors", "-f", "-", text=manifests)


def build(overlay: str) -> str:
    return subprocess.check_output(["kubectl", "kustomize", DEPLOY / "kubernetes" / overlay], text=True)


@pytest.mark.parametrize("overlay", [*OVERLAYS, "cloudify"])
def test_is_accepted(kubectl: Kubectl, overlay: str) -> None:
    done = apply(kubectl, overlay, rendered() if overlay == "cloudify" else build(overlay))
    assert done.returncode == 0 and "deployment.apps/runnel created" in done.stdout, done.stderr


@pytest.mark.parametrize(("old", "new"), [("readinessProbe", "readyProbe"), ("Escalation: false", "Escalation: true")])
def test_a_mistake_is_refused(kubectl: Kubectl, old: str, new: str) -> None:
    assert apply(kubectl, f"wrong-{len(old)}", build("base").replace(old, new)).returncode != 0


def start(image: Image, overlay: str, name: str, mounts: dict[str, Path]) -> AbstractContextManager[None]:
    """Run a Deployment's container until its readiness probe passes, with the CPU for a GPU."""
    objects = yaml.safe_load_all(build(overlay))
    (deployment,) = (o for o in objects if o["kind"] == "Deployment" and o["metadata"]["name"] == name)
    container: dict[str, Any] = deployment["spec"]["template"]["spec"]["containers"][0]
    args = [arg.replace("cuda:0", "cpu") for arg in container["args"]]
    # The test's model is too small to be sent unless strict=1 insists.
    env = {v["name"]: v["value"].replace("optional=1", "strict=1") for v in container.get("env", [])}
    command = image.command(container.get("command", image.config["Entrypoint"]) + args, env, mounts)
    probe = container["readinessProbe"]
    if "exec" in probe:
        return running(command, lambda: image.succeeds(probe["exec"]["command"]))
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    return running(command, answers(ports[probe["httpGet"]["port"]], probe["httpGet"]["path"]))


@pytest.mark.parametrize("overlay", ["base", "k3s-edge"])
def test_server_runs(image: Image, models: Path, overlay: str) -> None:
    with start(image, overlay, "runnel", {"/models": models}):
        check_walk_through("model")
        assert b"request_count" in fetch(8501, "/monitoring/prometheus/metrics")


def test_server_reaches_the_pool(
    image: Image, models: Path, credentials: Path, hosts: Path, capfd: pytest.CaptureFixture[str]
) -> None:
    mounts = {"/models": models, "/credentials": credentials, "/etc/hosts": hosts}
    with start(image, "gpu-pool", "accelerators", mounts), start(image, "gpu-pool", "runnel", mounts):
        check_walk_through("model")
    assert "loaded a segment" in capfd.readouterr().err
