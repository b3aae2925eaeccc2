"""The manual's scripts for a cluster's operator, run as they are printed."""

import json
import re
import textwrap

import pytest

from lab.certificates import PLANE_ADDRESS
from lab.control_plane import KUBERNETES, PORT
from lab.host import REPOSITORY, wait_for
from lab.native_node import NativeNode
from lab.sharing import ANNOTATION, DEPLOY, NODES
from lab.units import journal


def script(page, holding):
    """The one shell block of that page which holds these words."""
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    (block,) = (each for each in blocks if holding in each)
    return f"PATH=$PATH:{KUBERNETES}/bin\n{textwrap.dedent(block)}"


def test_the_clean_up_after_the_chart_takes_the_gpu_labels_alone(plane):
    ours = {"amd.com/gpu.vram": "16G", "beta.amd.com/gpu.vram.16G": "2", "amd.com/gpu.rocm-version.6.2": "true"}
    others = {"team": "a", "amd.com/cpu": "epyc"}
    plane.request("POST", NODES, {"metadata": {"name": "cpu", "labels": others}})
    plane.request("POST", NODES, {"metadata": {"name": "gpu", "labels": ours | others,
                                               "annotations": {ANNOTATION: "{}"}}})
    plane.host.sh(script("how-to/install-chart.md", "kubectl annotate"))
    nodes = [node["metadata"] for node in plane.request("GET", NODES)["items"]]
    assert [(node["labels"], node.get("annotations")) for node in nodes] == [(others, None)] * 2


@pytest.fixture
def kubeadm_host(plane):
    """With what kubeadm and our package leave on a control plane's host."""
    # With a version named, kubeadm does not try to look one up.
    cluster = {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "kubernetesVersion": "v1.34.0",
               "controlPlaneEndpoint": f"{PLANE_ADDRESS}:{PORT}"}
    plane.request("POST", "/api/v1/namespaces/kube-system/configmaps",
                  {"metadata": {"name": "kubeadm-config"}, "data": {"ClusterConfiguration": json.dumps(cluster)}})
    with NativeNode(plane) as node:
        for name in "ca.crt", "ca.key":
            node.host.write(f"/etc/kubernetes/pki/{name}",
                            plane.host.path(plane.authority.certificate).with_name(name).read_bytes())
        for file in DEPLOY.iterdir():
            node.host.write(f"/usr/share/rocport/scheduler/{file.name}", file.read_bytes())
        admin = plane.certificate_user("admin", "system:masters")
        node.host.write("/root/.kube/config", plane.kubeconfig(admin, PLANE_ADDRESS))
        yield node.host


def test_the_extender_runs_as_a_service_with_a_kubeconfig_from_kubeadm(kubeadm_host):
    host = kubeadm_host
    host.sh(script("how-to/share-gpus.md", "kubeadm kubeconfig"))
    wait_for(lambda: all(f"listed the {kind}" in journal(host, "rocport-scheduler") for kind in ("nodes", "pods")),
             "the extender to list the cluster")
    assert host.run("stat", "--format=%a", "/etc/rocport/scheduler.kubeconfig").stdout == "600\n"
