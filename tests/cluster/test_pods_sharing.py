"""Shares of two 16 GiB GPUs, time slices and changes of pool, on a real kubelet and scheduler."""

import collections
import concurrent.futures
import json
import re
import signal

import pytest

from lab.agent import PORT, Metrics, http_get
from lab.bundles import SETTINGS
from lab.certificates import PLANE_ADDRESS
from lab.control_plane import ADMIN_KUBECONFIG
from lab.gpu_node import GPU, SHARED, WHOLE, gpu_of
from lab.host import REPOSITORY, wait_for
from lab.images import only_gpu, opens, results
from lab.overruns import KFD_PROCESSES, count, stop_pool
from lab.plugin_node import time_pool
from lab.pods import container
from lab.sharing import ANNOTATION, PODS, RESOURCE as SHARE, Extender
from lab.units import journal

SIZE = 16


@pytest.fixture
def start_extender(node):
    started = []

    def start():
        started.append(Extender(node.plane.host, f"--kubeconfig={ADMIN_KUBECONFIG}"))
        return started[-1]

    yield start
    for extender in started:
        extender.daemon.stop()


@pytest.fixture(autouse=True)
def extender(start_extender):
    return start_extender().wait_until_listed()


@pytest.fixture(autouse=True)
def empty_gpus(node):
    node.wait_for_allocatable(SHARE, 2 * SIZE)
    wait_for_bookings(node, {})


def bookings(node):
    """What the agent reports, as {(pod, container): (GPU, GiB)}. None before its first report."""
    report = node.object()["metadata"]["annotations"].get(ANNOTATION)
    return report and {(holder["pod"].removeprefix("default/"), holder["container"]): (gpu["name"], holder["gib"])
                       for gpu in json.loads(report)["gpus"] for holder in gpu["holders"]}


def wait_for_bookings(node, expected):
    try:
        wait_for(lambda: bookings(node) == expected, "the agent's report")
    except TimeoutError:
        assert bookings(node) == expected


def gpu_in(access):
    return only_gpu(SHARED, access)


def test_shares_fill_one_gpu_before_the_second_is_touched(node, new_pod):
    pods = [new_pod(f"small-{number}", container({SHARE: 3})) for number in range(5)]
    (first,) = {gpu_in(pod.running().access()) for pod in pods}
    sixth = new_pod("sixth", container({SHARE: 3})).running()
    second = gpu_in(sixth.access())
    assert second != first
    assert sixth.run("sh", "-c", "echo $ROCPORT_GPU_MEM_SHARE_GIB of $ROCPORT_GPU_MEM_TOTAL_GIB") == f"3 of {SIZE}\n"
    wait_for_bookings(node, {(pod.name, "main"): (first, 3) for pod in pods} | {("sixth", "main"): (second, 3)})


def test_two_containers_and_an_init_container_are_booked_as_the_kubelet_books_them(node, new_pod):
    pod = new_pod("trio", container({SHARE: 10}, name="large"), container({SHARE: 9}, name="small"),
                  initContainers=[container({SHARE: 12}, name="setup", command=["probe"])])
    # The two units that `large` leaves of the init container's would tie `small` to a GPU with no room for it.
    assert "19 GiB, which an init container ties to one GPU" in pod.refusal()
    pod.delete()

    pod = new_pod("trio2", container({SHARE: 10}, name="large"), container({SHARE: 9}, name="small"),
                  initContainers=[container({SHARE: 4}, name="setup", command=["probe"])]).running()
    large, small = gpu_in(pod.access("large")), gpu_in(pod.access("small"))
    assert gpu_in(results(pod.log("setup"))) == large != small
    wait_for_bookings(node, {(pod.name, "large"): (large, 10), (pod.name, "small"): (small, 9)})

    # With the init container's units reused, exactly 6 and 7 are left.
    six = new_pod("six", container({SHARE: 6})).running()
    seven = new_pod("seven", container({SHARE: 7})).running()
    assert (gpu_in(six.access()), gpu_in(seven.access())) == (large, small)


def test_what_an_init_container_leaves_unused_stays_booked(new_pod):
    pod = new_pod("starter", container({SHARE: 2}), initContainers=[container({SHARE: 12}, name="setup",
                                                                              command=["true"])]).running()
    assert gpu_in(new_pod("twelve", container({SHARE: 12})).running().access()) != gpu_in(pod.access())
    assert "no single GPU has 8 GiB free" in new_pod("eight", container({SHARE: 8})).refusal()


def test_a_share_waits_until_one_gpu_has_room_for_it(new_pod):
    pods = [new_pod(name, container({SHARE: 12})) for name in ("first", "second")]
    freed, _ = (gpu_in(pod.running().access()) for pod in pods)
    waiting = new_pod("eight", container({SHARE: 8}))
    assert "no single GPU has 8 GiB free" in waiting.refusal()
    pods[0].delete()
    assert gpu_in(waiting.running().access()) == freed


def test_a_container_that_passes_its_share_gets_an_event(node, new_pod):
    host = node.host
    pod = new_pod("greedy", container({SHARE: 1})).running()
    access = pod.access()
    (device,) = (each for each in host.machine.devices() if access == opens(each.render_minor))
    state = host.run("runc", "--root=/run/containerd/runc/k8s.io", "state", pod.container_id()).stdout
    process = f"/sys/class/kfd/kfd/proc/{json.loads(state)['pid']}"

    def events():
        query = "fieldSelector=reason=GpuMemoryOverrun"
        return node.plane.request("GET", f"/api/v1/namespaces/default/events?{query}")["items"]

    host.write(f"{process}/vram_{device.gpu_id}", f"{5 << 30}\n")
    try:
        event = wait_for(events, "the event")[0]
    finally:
        host.run("rm", "-r", process)
    assert event["involvedObject"]["uid"] == node.plane.request("GET", f"{PODS}/greedy")["metadata"]["uid"]
    assert "uses 5.00 GiB" in event["message"]


@pytest.fixture
def stopping_overruns(node):
    """By the manual's steps, with a grace of a second."""
    manual = (REPOSITORY / "docs/how-to/share-gpus.md").read_text()
    steps = re.search(r"```sh\n([^`]*CAP_KILL[^`]*)```", manual)[1]
    settings = node.host.read(SETTINGS)
    node.host.write(SETTINGS, stop_pool(",".join(SHARED)))
    node.host.sh(steps)
    yield
    node.host.write(SETTINGS, settings)
    node.host.sh(f"""rm -rf /etc/systemd/system/rocport-agent.service.d {KFD_PROCESSES}/*
                     systemctl daemon-reload; systemctl restart rocport-agent""")


def test_a_container_that_stays_above_its_share_is_stopped_and_its_neighbours_run_on(node, new_pod, stopping_overruns):
    host = node.host

    def statuses(pod):
        status = pod.status()
        return {each["name"]: each for each in status.get("initContainerStatuses", []) + status["containerStatuses"]}

    def hold(pod, name, gib):
        """In a worker, not in the first process."""
        wait_for(lambda: "containerStatuses" in pod.status() and "running" in statuses(pod)[name]["state"], "a start")
        run = statuses(pod)[name]["containerID"].removeprefix("containerd://")
        pids = json.loads(host.run("runc", "--root=/run/containerd/runc/k8s.io", "ps", "--format=json", run).stdout)
        (device,) = (each for each in host.machine.devices() if pod.access(name) == opens(each.render_minor))
        count(host, max(pids), device.gpu_id, gib << 30)

    pod = new_pod("pair", container({SHARE: 1}), container({SHARE: 2}, name="side"), shareProcessNamespace=True,
                  restartPolicy="OnFailure")
    # The kubelet books three of its four with the container after it.
    starter = new_pod("starter", container({SHARE: 3}), initContainers=[container({SHARE: 4}, name="setup")],
                      hostPID=True)
    hold(starter, "setup", 4)
    wait_for(lambda: ("starter", "setup") in bookings(node), "the init container's booking")
    hold(pod, "side", 2)
    hold(pod, "main", 2)

    pod.wait_until(lambda _: (main := statuses(pod)["main"])["restartCount"] and "running" in main["state"], "anew")
    main, side = statuses(pod)["main"], statuses(pod)["side"]
    assert (main["restartCount"], main["lastState"]["terminated"]["exitCode"]) == (1, 137)
    for spared in side, statuses(starter)["setup"]:
        assert "running" in spared["state"] and spared["restartCount"] == 0
    query = "/api/v1/namespaces/default/events?fieldSelector=reason=GpuMemoryOverrunStopped"
    [event] = wait_for(lambda: node.plane.request("GET", query)["items"], "the event")
    assert event["involvedObject"]["fieldPath"] == "spec.containers{main}"
    assert "it used 2.00 GiB" in node.plane.kubectl("describe", "pod", "pair").stdout
    assert sum(each.value for each in Metrics(http_get(host, PORT, "/metrics")).select("gpu_overrun_stops_total")) == 1


def run_crowd(node, extender, start_extender, new_pod, sizes):
    """Starts a pod for each size, and kills the extender midway. Returns the sizes that run on each GPU."""
    size_of = {f"crowd-{number}": size for number, size in enumerate(sizes)}
    names = list(size_of)

    def create(names):
        with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
            return list(pool.map(lambda name: new_pod(name, container({SHARE: size_of[name]})), names))

    def listing():
        return node.plane.request("GET", PODS)["items"]

    pods = create(names[:3])
    wait_for(lambda: any("nodeName" in pod["spec"] for pod in listing()), "a binding")
    extender.daemon.stop(signal.SIGKILL)
    pods += create(names[3:])
    start_extender()

    def settled():
        """The bookings, once every booked pod runs and no other has room."""
        phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in listing()}
        assert "Failed" not in phases.values(), [pod.status() for pod in pods if phases[pod.name] == "Failed"]
        booked = {pod: booking for (pod, _), booking in bookings(node).items()}
        room = max(SIZE - sum(gib for gpu, gib in booked.values() if gpu == name) for name in SHARED)
        return all(phases[name] == "Running" if name in booked else size_of[name] > room for name in names) and booked

    booked = wait_for(settled, "the pods to settle")
    running = collections.defaultdict(list)
    for pod in pods:
        if pod.name in booked:
            running[gpu_in(pod.access())].append(size_of[pod.name])
        else:
            assert pod.refusal()
    return list(running.values())


def test_exactly_ten_of_twenty_pods_run(node, extender, start_extender, new_pod):
    assert run_crowd(node, extender, start_extender, new_pod, [3] * 20) == [[3] * 5, [3] * 5]


def test_mixed_sizes_overbook_no_gpu_and_fail_no_admission(node, extender, start_extender, new_pod):
    # By the node's total alone, the first three would all be bound.
    first, second = run_crowd(node, extender, start_extender, new_pod, [9, 10, 11, 4, 3, 3, 7, 5, 6, 4])
    assert sum(first) <= SIZE and sum(second) <= SIZE


@pytest.fixture
def add_pool(node):
    """Takes a [[pool]] table for the GPUs that are otherwise whole."""
    usual = node.host.path(SETTINGS).read_text()

    def write(pool):
        node.host.write(SETTINGS + ".new", usual + pool).rename(node.host.path(SETTINGS))

    yield write
    write("")


def test_eight_pods_run_on_two_sliced_gpus_while_a_ninth_waits(node, add_pool, new_pod):
    add_pool(time_pool(4, ",".join(WHOLE)))
    node.wait_for_allocatable(GPU, 8)
    pair = new_pod("pair", container({GPU: 2}), initContainers=[container({GPU: 1}, name="setup", command=["true"])])
    assert pair.running().access() == opens(*WHOLE.values())
    assert pair.run("sh", "-c", "echo $ROCPORT_GPU_REPLICAS") == "4,4\n"
    pair.delete()

    pods = [new_pod(f"slice-{number}", container({GPU: 1})) for number in range(8)]
    gpus = [gpu_of(pod.running()) for pod in pods]
    assert collections.Counter(gpus) == dict.fromkeys(WHOLE, 4)
    ninth = new_pod("ninth", container({GPU: 1}))
    assert f"Insufficient {GPU}" in ninth.refusal()
    pods[0].delete()
    assert gpu_of(ninth.running()) == gpus[0]


def restart_kubelet_after_the_plugin(node):
    """The kubelet hears of its pods only once the plugin has registered, as on any node that has CPU to spare."""
    def registrations():
        return journal(node.host, "rocport-plugin").count(f"{GPU}: registered")

    before = registrations()
    node.host.run("ip", "rule", "add", "to", PLANE_ADDRESS, "unreachable")
    try:
        node.host.run("systemctl", "restart", "kubelet")
        wait_for(lambda: registrations() > before, "the plugin to register")
    finally:
        node.host.run("ip", "rule", "delete", "to", PLANE_ADDRESS, "unreachable")


def test_a_gpu_changes_pool_only_once_it_is_free(node, add_pool, new_pod):
    setup = {"initContainers": [container({GPU: 1}, name="setup", command=["true"])]}
    holder, starter = new_pod("holder", container({GPU: 1}), **setup), new_pod("starter", container(), **setup)
    held, identity = gpu_of(holder.running()), holder.container_id()
    starter.running()
    node.host.run("systemctl", "stop", "rocport-plugin")
    node.wait_for_allocatable(SHARE, 0)
    add_pool(f'[[pool]]\ngpus = "{",".join(WHOLE)}"\nshare = "memory"\n')
    node.host.run("systemctl", "start", "rocport-plugin")
    node.wait_for_allocatable(SHARE, 2 * SIZE)
    assert f"{held} waits until it is free: pod default/holder has it whole" in journal(node.host, "rocport-plugin")

    restart_kubelet_after_the_plugin(node)
    starter.delete()
    node.wait_for_allocatable(SHARE, 3 * SIZE)
    shares = [new_pod(f"share-{number}", container({SHARE: SIZE})) for number in range(3)]
    assert held not in {only_gpu(WHOLE | SHARED, pod.running().access()) for pod in shares}
    node.wait_for_allocatable(GPU, 0)
    whole, last = new_pod("whole", container({GPU: 1})), new_pod("last", container({SHARE: SIZE}))
    assert whole.refusal() and last.refusal()
    assert (gpu_of(holder.running()), holder.container_id()) == (held, identity)
    holder.delete()
    assert gpu_of(last.running()) == held
    assert whole.refusal()
