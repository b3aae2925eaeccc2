"""The example Job of rocport-burn, as the packages install it, on a real kubelet with the release's image."""

import json

import pytest
import yaml

from lab import hip, packages
from lab.control_plane import ControlPlane, kubernetes_host
from lab.gpu_node import GPU, four_gpus, serve_gpus
from lab.host import wait_for
from lab.native_node import NativeNode
from lab.packages import run


@pytest.fixture(scope="module")
def node():
    """It is cordoned, as one under test usually is. The compiler of conda-forge's ROCm cannot build OpenCL C."""
    binds = {hip.ROCM: hip.rocm_tree("debian13"), "/lab/dist": packages.folder()}
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        plane.start_scheduler()
        plane.start_controllers("job", "serviceaccount")
        with NativeNode(plane, machine=four_gpus(), binds=binds) as node:
            serve_gpus(node, settings="")
            node.import_archive(f"/lab/dist/{packages.image().name}")
            node.wait_for_allocatable(GPU, 4)
            plane.kubectl("taint", "node", node.name, "node.kubernetes.io/unschedulable:NoSchedule")
            plane.kubectl("cordon", node.name)
            yield node


@pytest.fixture
def job():
    return yaml.safe_load(run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -xO ./usr/share/rocport/burn-job.yaml',
                              packages.deb("rocport-kubernetes")))


def log_of_failed(plane, job, level):
    """Runs the Job in a namespace of that pod security level. With no real GPU it can only fail."""
    labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
    plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": level, "labels": labels}})
    assert plane.kubectl("create", "-n", level, "--filename=-", stdin=json.dumps(job)).stderr == ""

    def conditions():
        status = plane.request("GET", f"/apis/batch/v1/namespaces/{level}/jobs/rocport-burn")["status"]
        return {each["type"] for each in status.get("conditions", [])} & {"Complete", "Failed"}

    assert wait_for(conditions, "the Job to end", 300) == {"Failed"}
    (pod,) = plane.request("GET", f"/api/v1/namespaces/{level}/pods")["items"]
    ended = pod["status"]["containerStatuses"][0]["state"]["terminated"]
    assert ended["exitCode"] == 1 and "FAILED" in ended["message"]
    return plane.kubectl("logs", "-n", level, "job/rocport-burn").stdout


def test_it_runs_unchanged_at_the_restricted_level_and_misses_a_gpu_that_no_driver_serves(node, job):
    log = log_of_failed(node.plane, job, "restricted")
    assert "OpenCL shows 0 of the 1 GPU that is granted" in log and "gfx90a), at /dev/dri/renderD" in log
    assert "does not load" not in log and "is missing" not in log


def test_with_the_stand_in_rocm_compiles_the_kernels_and_a_gpu_that_runs_none_has_hung(node, job):
    spec = job["spec"]["template"]["spec"]
    (burn,) = spec["containers"]
    node.host.sh("mkdir -m 777 /lab/compiled")
    # The last is where Debian's ROCm looks for OpenCL's header.
    volumes = {"/sys": "/sys", "/tests": "/lab/tests", "/compiled": "/lab/compiled",
               "/usr/lib/llvm-17": f"{hip.ROCM}/lib/llvm"}
    for number, (inside, outside) in enumerate(volumes.items()):
        spec["volumes"].append({"name": f"v{number}", "hostPath": {"path": outside}})
        burn["volumeMounts"].append({"name": f"v{number}", "mountPath": inside})
    variables = {"LD_PRELOAD": "/tests/libstand-in.so", "TMPDIR": "/compiled", "AMD_COMGR_SAVE_TEMPS": "1"}
    burn["env"] += [{"name": name, "value": value} for name, value in variables.items()]
    burn["args"].append("--timeout=30")
    log = log_of_failed(node.plane, job, "privileged")
    assert "GPU 0: Simulated AMD GPU (gfx90a) at 0000:" in log and "GPU 0: hung while" in log
    (code,) = (path.read_bytes() for path in node.host.path("/lab/compiled").glob("*/output/a.so"))
    assert all(name in code for name in (b"gfx90a", b"multiply.kd", b"fill.kd", b"inspect.kd"))
