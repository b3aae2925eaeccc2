"""The chart's own pods at work, on the oldest Kubernetes and the newest. The last test uninstalls it."""

import json
import re

import pytest

from lab import packages
from lab.chart import CONTROLLERS, REACH_API_SERVER, Chart
from lab.control_plane import NEWEST, OLDEST, ControlPlane, kubernetes_host
from lab.gpu_node import GPU, SHARED, four_gpus
from lab.host import REPOSITORY, wait_for
from lab.images import OPENS, only_gpu, opens, results
from lab.native_node import NativeNode
from lab.packaged_node import SPEC
from lab.pods import NOBODY, Pod, container, delete_all
from lab.sharing import RESOURCE as SHARE, scheduler_configuration

CHART_PODS = "/api/v1/namespaces/rocport/pods"
# It loads nothing, and leaves its mark in the node's own /run.
MODPROBE = '#!/bin/sh\necho "$*" >>/run/modprobes\n[ "$1" = --version ] || { echo Key was rejected; exit 1; }\n'


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def node(request):
    """With no package, a read-only /usr, CDI turned on by hand, and a driver that the chart will try to load."""
    with kubernetes_host(request.param) as host:
        plane = ControlPlane(host)
        with NativeNode(plane, machine=four_gpus(), version=request.param,
                        binds={"/lab/image": packages.image().parent}) as node:
            node.turn_cdi_on()
            node.host.path("/usr/sbin/modprobe").unlink(missing_ok=True)
            node.host.write("/usr/sbin/modprobe", MODPROBE, 0o755)
            node.host.sh("""rm -r /sys/module/amdgpu; mkdir -p /opt/rocm-6.1.0/lib /opt/rocm-6.2.0/lib
                            ln -s /opt/rocm-6.1.0 /etc/alternatives/rocm; ln -s /etc/alternatives/rocm /opt/rocm""")
            node.host.sh("umount /usr/local/bin; mount --bind -o ro /usr /usr")
            node.start()
            node.import_archive(f"/lab/image/{packages.image().name}")
            assert node.object()["status"]["nodeInfo"]["kubeletVersion"].startswith(f"v{request.param}.")
            yield node


def extender_address(plane):
    """Where the chart's Service leads."""
    def ready():
        slices = plane.request("GET", "/apis/discovery.k8s.io/v1/namespaces/rocport/endpointslices")["items"]
        return [f"{endpoint['addresses'][0]}:{each['ports'][0]['port']}" for each in slices
                for endpoint in each["endpoints"] or [] if endpoint["conditions"]["ready"]]

    (address,) = wait_for(ready, "the extender's endpoint", plane.patience)
    return address


@pytest.fixture(scope="module")
def chart(node):
    """kube-scheduler then calls the extender's pod, with a client certificate."""
    plane = node.plane
    first_scheduler = plane.start_scheduler()
    plane.start_controllers(*CONTROLLERS)
    chart = Chart(plane)
    notes = chart.install({"node": {"settings": '[[pool]]\ngpus = "1-3"\nshare = "memory"\n', "loadDriver": True},
                           "extender": {"enabled": True, "tlsSecret": chart.make_extender_secret()},
                           "seccompProfile": {"enabled": True}, **REACH_API_SERVER}, wait=True)
    is_oldest = node.object()["status"]["nodeInfo"]["kubeletVersion"].startswith(f"v{OLDEST}.")
    assert ("no admission policies" in notes) == is_oldest
    first_scheduler.stop()
    certificate, key = plane.authority.issue("kube-scheduler")
    plane.start_scheduler(scheduler_configuration(
        urlPrefix=f"https://{extender_address(plane)}", enableHTTPS=True,
        tlsConfig={"caFile": plane.authority.certificate, "certFile": certificate, "keyFile": key,
                   "serverName": "localhost"}))
    node.wait_for_allocatable(GPU, 1)
    node.wait_for_allocatable(SHARE, 48)
    return chart


def test_the_oldest_kubernetes_is_the_one_that_the_chart_and_the_manual_name():
    assert f'kubeVersion: ">={OLDEST}.0-0"' in (REPOSITORY / "deploy/helm/rocport/Chart.yaml").read_text()
    assert f"The chart needs Kubernetes {OLDEST} " in (REPOSITORY / "docs/how-to/install-chart.md").read_text()


@pytest.mark.usefixtures("chart")
def test_the_chart_gives_a_pod_that_is_not_root_its_gpu(node):
    assert Pod(node.plane, "charted", container({GPU: 1})).running().access() == opens(128)
    wait_for(lambda: node.object()["metadata"]["labels"].get("amd.com/gpu.vram") == "16G", "the agent's labels")
    delete_all(node.plane)


def allows(rule, theirs):
    """Whether one of containerd's rules allows all that ours does."""
    if theirs.get("args") in (None, rule.get("args")):
        return True
    # It names the one family of sockets that it refuses, or those below the first.
    (ours,), (their,) = rule.get("args", [{}]), theirs["args"]
    return (ours.get("op") == "SCMP_CMP_LT" and their["op"] in ("SCMP_CMP_LT", "SCMP_CMP_NE")
            and ours["value"] <= their["value"])


@pytest.mark.usefixtures("chart")
def test_the_seccomp_profile_gives_a_restricted_pod_three_calls_and_no_more(node):
    def start(name, profile):
        return Pod(node.plane, name, container({SHARE: 1}), namespace="strict", hostNetwork=False,
                   securityContext={"runAsNonRoot": True, "runAsUser": NOBODY, "seccompProfile": profile})

    def refused(pod):
        seen = results(pod.running().run("probe", "--memory-policy", "/dev/kfd"))
        assert seen["/dev/kfd"] == OPENS
        return {call for call, result in seen.items() if result == "EPERM"}

    def profile_of(pod):
        record = node.host.run("ctr", "--namespace=k8s.io", "containers", "info", "--spec", pod.container_id())
        return json.loads(record.stdout)["linux"]["seccomp"]

    node.plane.request("POST", "/api/v1/namespaces", {
        "metadata": {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
    manual = (REPOSITORY / "docs/reference/device-plugin.md").read_text()
    (documented,) = re.findall(r"localhostProfile: (\S+)}", manual)
    pods = start("plain", {"type": "RuntimeDefault"}), start("numa", {"type": "Localhost",
                                                                      "localhostProfile": documented})
    calls = {"mbind", "get_mempolicy", "set_mempolicy"}
    assert list(map(refused, pods)) == [calls | {"move_pages"}, {"move_pages"}]
    default, ours = map(profile_of, pods)
    assert ours["defaultAction"] == default["defaultAction"] == "SCMP_ACT_ERRNO"
    assert {name for rule in ours["syscalls"] for name in rule["names"]
            if not any(name in each["names"] and each["action"] == rule["action"] and allows(rule, each)
                       for each in default["syscalls"])} == calls
    strict = "/api/v1/namespaces/strict/pods"
    node.plane.request("DELETE", strict)
    wait_for(lambda: not node.plane.request("GET", strict)["items"], "the pods to end", node.plane.patience)


@pytest.mark.usefixtures("chart")
def test_the_rocm_label_follows_the_link_through_the_alternatives(node):
    assert wait_for(lambda: node.object()["metadata"]["labels"].get("amd.com/gpu.rocm-version"), "it") == "6.1.0"


@pytest.mark.usefixtures("chart")
def test_the_nodes_own_modprobe_is_asked_and_its_failure_is_told_and_blocks_nothing(node):
    assert "--use-blacklist amdgpu" in node.host.read("/run/modprobes").splitlines()
    (pod,) = node.plane.request("GET", f"{CHART_PODS}?labelSelector=app.kubernetes.io/component=node")["items"]
    (status,) = (each for each in pod["status"]["initContainerStatuses"] if each["name"] == "driver")
    assert "cannot load amdgpu: Key was rejected" in status["state"]["terminated"]["message"]


@pytest.mark.usefixtures("chart")
def test_the_scheduler_places_shares_through_the_extenders_pod(node):
    plane = node.plane
    pods = [Pod(plane, f"twelve-{number}", container({SHARE: 12})) for number in range(3)]
    minors = SHARED | {"pci-0000-da-00.0": 129}
    assert sorted(only_gpu(minors, pod.running().access()) for pod in pods) == sorted(minors)
    # By the node's total there is room, so this refusal is the extender's.
    assert "no single GPU has 8 GiB free" in Pod(plane, "eight", container({SHARE: 8})).refusal()
    log = plane.kubectl("logs", "--namespace=rocport", "deployment/rocport-extender").stdout
    assert log.count("bound pod 'default/") == 3, log
    delete_all(plane)


def test_helm_test_fails_where_no_driver_answers(node, chart):
    """Owner and device cgroup both let its opens through, or the error would be another."""
    assert chart.helm("test", "rocport", check=False).returncode == 1
    log = node.plane.kubectl("logs", "--namespace=rocport", "rocport-validation").stdout
    assert dict(re.findall(r"(/dev/\S+): (.*)", log)) == dict.fromkeys(opens(128), "No such device or address"), log
    node.plane.request("DELETE", f"{CHART_PODS}/rocport-validation")


def test_uninstalling_the_chart_takes_the_hook_and_the_spec_away(node, chart):
    host = node.host
    host.write("/run/cdi/other.json", "{}")
    assert '"/opt/rocport/rocport-hook"' in host.read(SPEC)
    chart.helm("uninstall", "rocport")
    wait_for(lambda: not node.plane.request("GET", CHART_PODS)["items"], "its end", node.plane.patience)
    assert host.sh("find /opt/rocport /run/cdi -mindepth 1").stdout == "/run/cdi/other.json\n"
    assert "amd.com" not in host.run("ls", "/var/lib/kubelet/device-plugins").stdout
    node.wait_for_allocatable(GPU, 0)
