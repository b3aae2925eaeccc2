"""rocport-scheduler against an API server that misbehaves, and clients that do."""

import contextlib
import json
import re
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab.api_stub import ApiStub
from lab.certificates import Authority
from lab.host import Host, wait_for
from lab.sharing import ANNOTATION, Extender, Gpu, node_object, pod_object

NO_ROOM_FOR_8 = "no single GPU has 8 GiB free"
NO_GPU = "rocport-agent reports no healthy shared GPU"
HEAD = b"POST /filter HTTP/1.1\r\nHost: x\r\n"
EMPTY_FILTER = b'{"Pod": {}, "NodeNames": ["a"]}'


@pytest.fixture(scope="module")
def host():
    with Host() as shared:
        yield shared


@pytest.fixture
def api(host):
    """Node "a" has GPUs of 16 and 4 GiB, and the pod "big" has 12 of the first."""
    with contextlib.closing(ApiStub(host)) as stub:
        stub.put("nodes", node_object("a", Gpu(16, {"big": 12}), Gpu(4)))
        stub.put("pods", pod_object("big", 12, node="a"))
        yield stub


@pytest.fixture
def start(host, api):
    started = []

    def start_extender(*flags):
        started.append(Extender(host, "--listen=127.0.0.1:0", f"--kubeconfig={api.kubeconfig}", *flags))
        return started[-1]

    yield start_extender
    assert [each.daemon.stop() for each in started] == [0] * len(started)


@pytest.fixture
def extender(start):
    return start().wait_until_listed()


def wait_for_verdict(extender, refusal):
    wait_for(lambda: extender.refusal(pod_object("new", 8), "a") == refusal, f"the verdict {refusal}")


def lists_of(api, kind):
    return [line for line in api.requests if line.startswith(f"GET /api/v1/{kind}?") and "limit=" in line]


@pytest.mark.parametrize("pod, refusal", [
    (pod_object("p", 4), None),
    (pod_object("p", 4, 4), None),
    (pod_object("p", 2, 2, init=[4]), None),
    (pod_object("p", 8), NO_ROOM_FOR_8),
    (pod_object("p", 3, 3, 2), "shares of 3 + 3 + 2 GiB do not each find a GPU with that much free"),
    (pod_object("p", 3, 3, init=[4]),
     "the GPU that an init container would get has no room for the containers after it"),
    (pod_object("p", "1k"), "no shared GPU is as large as 1000 GiB"),
    (pod_object("p", 90, 9, init=[95]), "no shared GPU is as large as 99 GiB, which an init container ties to one GPU"),
])
def test_filter_says_why_a_pod_does_not_fit(extender, pod, refusal):
    assert extender.refusal(pod, "a") == refusal


def test_a_pod_with_no_share_passes_everywhere(extender):
    assert extender.refusal(pod_object("p"), "unknown") is None
    assert extender.refusal(pod_object("p", 0), "unknown") is None
    assert extender.refusal(pod_object("p", 1), "unknown") == NO_GPU


def test_any_node_name_comes_back_as_it_was_sent(api, start):
    extender = start("--policy=spread").wait_until_listed()
    names = ['q"uote', "back\\slash", "new\nline", "\u00e9", ""]
    arguments = {"Pod": pod_object("p", 1), "NodeNames": ["a", *names]}
    assert extender.call("filter", arguments) == {"NodeNames": ["a"],
                                                  "FailedAndUnresolvableNodes": dict.fromkeys(names, NO_GPU)}
    for name in names:
        api.put("nodes", node_object(name, Gpu(16)))
    wait_for(lambda: extender.call("filter", arguments)["NodeNames"] == ["a", *names], "the nodes")
    assert [each["Host"] for each in extender.call("prioritize", arguments)] == ["a", *names]


@pytest.mark.parametrize("policy, scores", [("binpack", {"touched": 1, "busy": 6}),
                                            ("spread", {"idle": 10, "touched": 9, "busy": 4})])
def test_policy_scores_the_gpu_that_the_pod_would_get_and_leaves_out_zeros(api, start, policy, scores):
    nodes = {"idle": 0, "touched": 1, "busy": 100}
    for name, held in nodes.items():
        api.put("nodes", node_object(name, Gpu(192, {name: held}), Gpu(192)))
        api.put("pods", pod_object(name, held, node=name))
    answer = start(f"--policy={policy}").wait_until_listed().call(
        "prioritize", {"Pod": pod_object("p", 3), "NodeNames": [*nodes]})
    assert answer == [{"Host": name, "Score": score} for name, score in scores.items()]


def test_memory_is_free_when_its_pod_ends_before_the_node_reports_so(api, extender):
    wait_for_verdict(extender, NO_ROOM_FOR_8)
    api.delete("pods", "big")
    wait_for_verdict(extender, None)
    assert extender.refusal(pod_object("big", 12), "a") == "the GPUs of other pods are not confirmed yet"


def test_a_gpu_that_goes_or_fails_takes_no_more_pods(api, extender):
    api.delete("pods", "big")
    for gpus, refusal in [([Gpu(4)], "no shared GPU is as large as 8 GiB"), ([Gpu(16)], None),
                          ([Gpu(16, healthy=False), Gpu(16, pool="whole")], NO_GPU), ([Gpu(16)], None)]:
        api.put("nodes", node_object("a", *gpus))
        wait_for_verdict(extender, refusal)
    api.delete("nodes", "a")
    wait_for_verdict(extender, NO_GPU)


def test_an_unreadable_report_closes_only_its_own_node(api, extender):
    broken = node_object("a")
    broken["metadata"]["annotations"][ANNOTATION] = '{"version": 2}'
    api.put("nodes", broken)
    api.put("nodes", node_object("b", Gpu(16)))
    wait_for(lambda: extender.refusal(pod_object("p", 8), "b") is None, "node b")
    assert extender.refusal(pod_object("p", 1), "a") == NO_GPU
    assert "is not of version 1" in extender.daemon.log()


def test_lost_deletions_are_made_good_by_the_next_list(api, start):
    extender = start("--resync=1").wait_until_listed()
    wait_for_verdict(extender, NO_ROOM_FOR_8)
    api.delete("pods", "big", announce=False)
    wait_for_verdict(extender, None)
    api.delete("nodes", "a", announce=False)
    wait_for_verdict(extender, NO_GPU)


def test_an_expired_watch_starts_over_with_a_list(api, extender):
    api.delete("pods", "big", announce=False)
    api.expire_watch("pods")
    wait_for_verdict(extender, None)


def test_a_cut_watch_goes_on_from_its_version_with_a_rotated_token(api, extender):
    api.delete("pods", "big")
    wait_for_verdict(extender, None)
    api.token = "second"
    api.cut_watches()
    api.put("pods", pod_object("big", 12, node="a"))
    extender.daemon.wait_for_log("401: Unauthorized")
    api.token_file.write_text("second\n")
    wait_for_verdict(extender, NO_ROOM_FOR_8)
    assert len(lists_of(api, "pods")) == 1
    assert [line for line in api.requests if "pods?" in line][-1].endswith("resourceVersion=3")


def test_a_list_is_read_to_its_last_page_and_starts_over_if_it_expires(api, start):
    big = api.objects["pods"].pop("big")
    for index in range(600):
        api.put("pods", pod_object(f"other-{index}", node="a"), announce=False)
    api.put("pods", big, announce=False)
    faults = [(410, b'{"message": "the continue token is too old"}')]
    api.fault = lambda _, path: faults.pop() if faults and "continue=500" in path else None
    assert start().wait_until_listed().refusal(pod_object("p", 8), "a") == NO_ROOM_FOR_8
    assert ["continue" in line for line in lists_of(api, "pods")] == [False, True, True] * 2


@pytest.mark.parametrize("answer, logged", [
    (lambda: (403, b'{"message": "pods is forbidden"}'), "403: pods is forbidden"),
    (lambda: (200, b"<html>"), "not valid JSON"),
    (lambda: (200, b"{}"), "is not a list"),
    (lambda: (200, b" " * (65 << 20)), "is above 64 MiB"),
])
def test_nothing_is_placed_until_the_pods_have_been_listed(api, start, answer, logged):
    api.fault = lambda _, path: answer() if "/pods?" in path else None
    extender = start()
    extender.daemon.wait_for_log(logged)
    pod = api.put("pods", pod_object("p", 1))
    assert "still reading" in extender.refusal(pod, "a")
    assert "still reading" in extender.bind(pod, "a")
    assert [extender.exchange("GET", path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    api.fault = lambda *_: None
    assert extender.wait_until_listed().exchange("GET", "/readyz")[0] == 200
    assert extender.bind(pod, "a") is None


@pytest.mark.parametrize("filtered", [True, False])
def test_concurrent_bindings_never_share_the_same_room(api, start, filtered):
    api.put("nodes", node_object("b", Gpu(16), Gpu(16)))
    pods = [api.put("pods", pod_object(f"p{index}", 3)) for index in range(20)]
    api.fault = lambda _, path: (503, b"") if "watch=" in path else None
    extender = start().wait_until_listed()
    if filtered:
        assert [extender.refusal(pod, "b") for pod in pods] == [None] * 20
    with ThreadPoolExecutor(20) as pool:
        errors = list(pool.map(lambda pod: extender.bind(pod, "b"), pods))
    assert errors.count(None) == [pod["spec"]["nodeName"] for pod in pods].count("b") == 10


def requests_about(api, pod):
    return [line.split()[0] for line in api.requests if f"/pods/{pod}" in line]


def test_only_a_pod_that_the_filter_has_not_seen_is_fetched_for_its_binding(api, extender):
    seen, unseen = (api.put("pods", pod_object(name, 1)) for name in ("seen", "unseen"))
    assert [extender.refusal(seen, "a"), extender.bind(seen, "a"), extender.bind(unseen, "a")] == [None] * 3
    assert (requests_about(api, "seen"), requests_about(api, "unseen")) == (["POST"], ["GET", "POST"])


def test_a_pod_that_was_bound_after_its_filter_is_not_bound_again(api, extender):
    pod = api.put("pods", pod_object("p", 4, 4))
    assert extender.refusal(pod, "a") is None
    api.put("pods", pod | {"spec": pod["spec"] | {"nodeName": "a"}})
    wait_for(lambda: extender.refusal(pod_object("other", 1), "a"), "the news of the binding")
    assert extender.bind(pod, "a") is None
    assert requests_about(api, "p") == ["GET"]


def test_a_throttled_binding_is_sent_again(api, extender):
    faults = [(429, b"Too many requests")]
    api.fault = lambda method, _: faults.pop() if faults and method == "POST" else None
    pod = api.put("pods", pod_object("p", 4))
    assert extender.bind(pod, "a") is None
    assert (faults, pod["spec"]["nodeName"]) == ([], "a")


@pytest.mark.parametrize("status, room_is_kept", [(409, False), (504, True)])
def test_a_failed_binding_keeps_its_room_only_while_the_outcome_is_unknown(api, extender, status, room_is_kept):
    api.fault = lambda method, _: (status, b'{"message": "no"}') if method == "POST" else None
    pod = api.put("pods", pod_object("p", 4, 4))
    assert f"with {status}: no" in extender.bind(pod, "a")
    assert (extender.refusal(pod_object("other", 1), "a") is not None) == room_is_kept
    assert extender.refusal(pod, "a") is None
    assert extender.refusal(pod_object("other", 1), "a") is None


def test_only_the_pod_that_the_scheduler_saw_is_bound_and_only_once(api, extender):
    pod = api.put("pods", pod_object("p", 4))
    assert "another pod has taken its name" in extender.bind({"metadata": pod["metadata"] | {"uid": "old"}}, "a")
    assert "no such pod" in extender.bind({"metadata": pod["metadata"] | {"name": "../x?y"}}, "a")
    assert "GET /api/v1/namespaces/default/pods/..%2Fx%3Fy" in api.requests
    assert [extender.bind(pod, "a"), extender.bind(pod, "a")] == [None, None]
    assert "already" in extender.bind(pod, "b")
    assert sum(line.startswith("POST") for line in api.requests) == 1


def test_it_stops_while_the_api_server_hangs(api, extender):
    pod, released = api.put("pods", pod_object("p", 4)), threading.Event()
    api.fault = lambda *_: released.wait() and None
    with contextlib.closing(extender.connect()) as connection:
        connection.request("POST", "/bind", json.dumps(
            {"PodName": "p", "PodNamespace": "default", "PodUID": pod["metadata"]["uid"], "Node": "a"}))
        try:
            wait_for(lambda: any(line.endswith("/pods/p") for line in api.requests), "the request")
            assert extender.daemon.stop() == 0
            assert "timed out" not in extender.daemon.log()
        finally:
            released.set()


def test_malformed_requests_are_refused_with_a_reason(extender):
    for method, path, body, status, reason in [
        ("POST", "/filter", b"", 400, "not valid JSON"),
        ("POST", "/filter", b"\xff{", 400, "not valid JSON"),
        ("POST", "/filter", b"[" * 100_000, 400, "nests deeper"),
        ("POST", "/filter", b"[]", 400, "not a JSON object"),
        ("POST", "/filter", b'{"Pod": 1}', 400, "has no Pod"),
        ("POST", "/filter", b'{"Pod": {}, "Nodes": {}}', 400, "nodeCacheCapable"),
        ("POST", "/prioritize", b'{"pod": {}, "nodenames": [1]}', 400, "not a string"),
        ("POST", "/filter", json.dumps({"Pod": pod_object("p", "-1"), "NodeNames": []}).encode(), 400, "whole GiB"),
        ("POST", "/filter", json.dumps({"Pod": pod_object("p", "1.5"), "NodeNames": []}).encode(), 400, "whole GiB"),
        ("POST", "/bind", b'{"PodNamespace": "x", "PodName": 3}', 400, "has no PodName"),
        ("GET", "/bind", None, 405, "takes POST"),
        ("GET", "/nothing", None, 404, "nothing at"),
        ("POST", "/filter", EMPTY_FILTER, 200, '["a"]'),
    ]:
        answer = extender.exchange(method, path, body)
        assert answer[0] == status and reason in answer[1], (path, body[:80] if body else body, answer)


def answer_to(extender, *pieces):
    """The status line, or "" if the connection was cut first."""
    with extender.connect().sock as client, contextlib.suppress(ConnectionError):
        for piece in pieces:
            client.sendall(piece)
        return client.recv(12).decode()
    return ""


def test_oversized_requests_are_refused(extender):
    chunked, chunk = HEAD + b"Transfer-Encoding: chunked\r\n\r\n", b"100000\r\n" + b" " * (1 << 20) + b"\r\n"
    ending = b"%x\r\n%s\r\n0\r\n\r\n" % (len(EMPTY_FILTER), EMPTY_FILTER)
    assert answer_to(extender, HEAD + b"Content-Length: 67108865\r\n\r\n") == "HTTP/1.1 413"
    assert answer_to(extender, HEAD + b"A: b\r\n" * 20_000, b"\r\n") in ("HTTP/1.1 431", "")
    assert answer_to(extender, chunked, *[chunk] * 65, ending) == ""
    assert answer_to(extender, chunked, chunk, ending) == "HTTP/1.1 200"


def test_memory_is_in_proportion_to_a_request(extender):
    def peak_mib():
        return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{extender.daemon.pid}/status").read_text())[0]) >> 10

    before = peak_mib()
    for value in b"{},", b"[],", b'"",':
        body = b'{"NodeNames": [], "Pod": {"spec": {"containers": [%s 0]}}}' % (value * ((16 << 20) // 3))
        status, reason = extender.exchange("POST", "/filter", body)
        assert status == 400 and "more than 250000 values" in reason
    # A sanitizer keeps freed memory for a while, and shadows the rest.
    if not re.search("lib[at]san", Path(f"/proc/{extender.daemon.pid}/maps").read_text()):
        assert peak_mib() - before < 5 * 16
    names = [f"node-{number}" for number in range(100_000)]
    assert extender.call("filter", {"Pod": pod_object("p", 4), "NodeNames": [*names, "a"]})["NodeNames"] == ["a"]


def test_stalled_clients_hold_up_no_other(extender):
    openings = [b"", HEAD + b"A: ", HEAD + b"Content-Length: 9999\r\n\r\n"]
    with contextlib.ExitStack() as clients:
        for opening in openings * 200:
            clients.enter_context(extender.connect().sock).sendall(opening)
        assert extender.refusal(pod_object("p", 4), "a") is None


def test_tls_admits_only_certificates_of_the_named_authority(host, start):
    ours, theirs = Authority(host, "/run/ours"), Authority(host, "/run/theirs")
    certificate, key = ours.issue("extender")
    flags = [f"--tls-cert={certificate}", f"--tls-key={key}", f"--client-ca={ours.certificate}"]
    extender = start(*flags)

    def client(authority=None):
        context = ssl.create_default_context(cafile=host.path(ours.certificate))
        if authority:
            context.load_cert_chain(*map(host.path, authority.issue("scheduler")))
        return context

    statuses = [extender.exchange("POST", "/filter", EMPTY_FILTER, client(each))[0] for each in (ours, theirs, None)]
    assert statuses == [200, 403, 403]
    assert extender.exchange("GET", "/healthz", tls=client())[0] == 200
    assert not answer_to(extender, b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n").startswith("HTTP")
    with pytest.raises(RuntimeError, match="the certificate's own"):
        start(flags[0], f"--tls-key={theirs.issue('other')[1]}", flags[2])


@pytest.mark.parametrize("flags, status, message", [
    (["--listen=0.0.0.0:0"], 2, "listen on loopback, or give --tls-cert"),
    (["--listen=:0"], 2, "listen on loopback, or give --tls-cert"),
    (["--listen=9410"], 2, "write ADDRESS:PORT"),
    (["--listen=127.0.0.1:65536"], 2, "write ADDRESS:PORT"),
    (["--tls-cert=/etc/hosts", "--tls-key=/etc/hosts"], 2, "go together"),
    (["--tls-cert=/etc/hosts", "--tls-key=/etc/hosts", "--client-ca=/etc/hosts"], 1, "holds no PEM certificate"),
    (["--kubeconfig=/absent"], 1, "/absent"),
    ([], 1, "name a file with --kubeconfig"),
])
def test_it_refuses_to_start_unsafely_or_blindly(host, flags, status, message):
    result = host.run("rocport-scheduler", *flags, check=False)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_a_port_in_use_is_named(host):
    with host.network(), socket.create_server(("127.0.0.1", 9410)):
        result = host.run("rocport-scheduler", check=False)
    assert result.returncode == 1 and "127.0.0.1:9410" in result.stderr and "in use" in result.stderr
