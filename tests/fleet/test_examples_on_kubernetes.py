"""The examples for Kubernetes, unchanged, with the release's chart on a real kubelet. The tests run in order."""

import ast
import collections
import json

import pytest
import yaml

from lab import examples, packages, rocm
from lab.dra import wait_for_devices
from lab.examples import OLLAMAS_HIP, USER, Got, example, owned
from lab.first_cluster import first_cluster
from lab.gpu_node import GPU
from lab.host import wait_for
from lab.images import opens
from lab.machine import GIB, Card, Machine

NAMESPACE = "examples"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
CHART = f"/lab/dist/rocport-{packages.version()}.tgz"
# Their render nodes are 128, 129 and 130. The large one is neither first nor last, so no order picks it by chance.
CARDS = [Card("0000:3d:00.0", unique_id=1), Card("0000:da:00.0", unique_id=2, vram=64 * GIB),
         Card("0000:db:00.0", unique_id=3)]


@pytest.fixture(scope="module")
def node():
    """With the chart as the tutorial leaves it, and a namespace that admits only restricted pods."""
    with first_cluster("job", "resource-claim-controller", machine=Machine(CARDS)) as node:
        for archive in f"/lab/dist/{packages.image().name}", examples.ollama(node.host), examples.pytorch(node.host):
            node.import_archive(archive)
        node.host.run("helm", "install", "rocport", CHART, "--namespace=rocport", "--create-namespace", "--wait")
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        node.plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
        node.wait_for_allocatable(GPU, len(CARDS))
        yield node


def kubectl(node, *arguments, stdin=""):
    done = node.plane.kubectl(f"--namespace={NAMESPACE}", *arguments, stdin=stdin)
    assert done.stderr == ""
    return done.stdout


@pytest.fixture
def apply(node):
    """Applies a file's text. Its objects end with the test."""
    texts = []

    def run(text):
        texts.append(text)
        kubectl(node, "apply", "--filename=-", stdin=text)

    yield run
    for text in texts:
        kubectl(node, "delete", "--filename=-", stdin=text)
    wait_for(lambda: not node.plane.request("GET", PODS)["items"], "the pods to end", node.plane.patience)


def upgrade(node, values):
    node.host.run("helm", "upgrade", "rocport", CHART, "--namespace=rocport", "--reuse-values", "--values=-",
                  stdin=values)
    node.plane.kubectl("rollout", "status", "--namespace=rocport", "daemonset/rocport-node")


def log_of_the_one_pod(node):
    """Once it has ended well."""
    def ended():
        return [pod for pod in node.plane.request("GET", PODS)["items"]
                if pod["status"]["phase"] in ("Succeeded", "Failed")]

    (pod,) = wait_for(ended, "the pod to end", node.plane.patience)
    log = kubectl(node, "logs", pod["metadata"]["name"])
    assert pod["status"]["phase"] == "Succeeded", log
    return log


def test_the_pod_runs_the_nodes_rocminfo_on_one_gpu_as_nobody(node, apply):
    apply(example("kubernetes/pod.yaml"))
    log = log_of_the_one_pod(node)
    assert len(rocm.listed_gpus(log)) == 1
    assert "Nodes: owner 65534," in log and "/opt/rocm-6.1.2" in log


def test_the_job_has_two_gpus_its_own_rocm_and_enough_shared_memory(node, apply):
    text = example("kubernetes/job.yaml")
    ast.parse(next(yaml.safe_load_all(text))["data"]["train.py"])
    apply(text)
    got = Got.read(log_of_the_one_pod(node))
    assert got.nodes in [owned(opens(*pair)) for pair in ((128, 129), (128, 130), (129, 130))]
    assert (got.uid, got.lent) == (USER, [])
    assert "the image's own (/opt/rocm)" in got.report and "/dev/shm" not in got.report
    kubectl(node, "wait", "--for=condition=Complete", "job/train")


def test_the_deployment_has_more_replicas_than_gpus_and_spreads_them(node, apply):
    upgrade(node, example("kubernetes/deployment.values.yaml"))
    node.wait_for_allocatable(GPU, 4 * len(CARDS))
    apply(example("kubernetes/deployment.yaml"))
    kubectl(node, "rollout", "status", "deployment/embeddings")
    pods = [pod["metadata"]["name"] for pod in node.plane.request("GET", PODS)["items"]]
    sharers = collections.Counter()
    for pod in pods:
        got = Got.read(kubectl(node, "logs", pod))
        (minor,) = (each for each in (128, 129, 130) if got.nodes == owned(opens(each)))
        sharers[minor] += 1
        assert (got.uid, got.lent) == (USER, []) and f"the image's own ({OLLAMAS_HIP})" in got.report
        assert kubectl(node, "exec", pod, "--", "sh", "-c", "echo $ROCPORT_GPU_REPLICAS; ls ~/.ollama").split() == [
            "4", "nomic-embed-text"]
    assert sorted(sharers.values()) == [1, 1, 2]

    def served():
        slices = json.loads(kubectl(node, "get", "endpointslices", "--output=json"))["items"]
        return sorted(endpoint["targetRef"]["name"] for each in slices for endpoint in each["endpoints"] or []
                      if endpoint["conditions"]["ready"] and each["ports"][0]["port"] == 11434)

    wait_for(lambda: served() == sorted(pods), "the Service to lead to every pod")


def test_the_claim_gets_the_one_gpu_that_is_large_enough(node, apply):
    upgrade(node, example("kubernetes/claim.values.yaml"))
    wait_for_devices(node.plane, node.name, ["pci-0000-3d-00.0", "pci-0000-da-00.0", "pci-0000-db-00.0"])
    apply(example("kubernetes/claim.yaml"))
    got = Got.read(log_of_the_one_pod(node))
    assert (got.uid, got.nodes, got.lent) == (USER, owned(opens(129)), [])
