"""Kubeconfigs with a credential plugin or a tls-server-name, against the real API server."""

import base64
import json
from datetime import datetime, timedelta, timezone

import pytest

from lab.agent import Agent
from lab.control_plane import PORT
from lab.host import wait_for
from lab.sharing import Extender

VERSION = "client.authentication.k8s.io/v1"
FOLDER = "/run/login"
CONFIG = f"{FOLDER}/config"
# Counts its runs, and gives the answer of that number, else the one that has none.
PLUGIN = f"""#!/bin/sh
cd {FOLDER}; echo "$*" >>runs; env -0 >environment
[ -e hang ] && exec sleep 3601
cat "answer$(wc -l <runs)" 2>/dev/null || cat answer
"""


@pytest.fixture
def host(plane):
    plane.host.sh(f"rm -rf {FOLDER}")
    plane.host.write(f"{FOLDER}/plugin", PLUGIN, 0o755)
    return plane.host


def write_config(plane, user=None, cluster=None, path=CONFIG, **plugin):
    config = json.loads(plane.kubeconfig(user or {"exec": {"apiVersion": VERSION, "command": "./plugin", **plugin}}))
    config["clusters"][0]["cluster"] |= cluster or {}
    plane.host.write(path, json.dumps(config))
    return config["clusters"][0]["cluster"]


def answer(host, status, run="", hours=None):
    if hours is not None:
        status = status | {"expirationTimestamp": (datetime.now(timezone.utc) + timedelta(hours=hours)).isoformat()}
    host.write(f"{FOLDER}/answer{run}", json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))


def certificate(plane, name, group="system:masters"):
    pems = (base64.b64decode(each).decode() for each in plane.certificate_user(name, group).values())
    return dict(zip(("clientCertificateData", "clientKeyData"), pems))


@pytest.fixture(scope="module")
def token(plane):
    plane.kubectl("create", "serviceaccount", "login")
    plane.kubectl("create", "clusterrolebinding", "login", "--clusterrole=cluster-admin",
                  "--serviceaccount=default:login")
    return plane.service_account_user("default", "login")


def request(host):
    result = host.run("/lab/tests/api-client", CONFIG, "DELETE", "/api/v1/namespaces/default/configmaps/a", check=False)
    return result.stdout + result.stderr


def runs(host):
    return (host.read(f"{FOLDER}/runs") or "").splitlines()


def start_agent(plane, name, *flags):
    plane.request("POST", "/api/v1/nodes", {"metadata": {"name": name}})
    return Agent(plane.host, f"--node-name={name}", *flags)


def is_labelled(plane, name):
    return "amd.com/gpu.vram" in plane.request("GET", f"/api/v1/nodes/{name}")["metadata"].get("labels", {})


def test_a_plugin_is_told_what_kubectl_tells_it(plane, host, token):
    def told():
        variables = dict(each.split("=", 1) for each in host.read(f"{FOLDER}/environment").split("\0")[:-1])
        return runs(host)[-1], variables["HOME"], variables["PATH"], json.loads(variables["KUBERNETES_EXEC_INFO"])

    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"a": [1, "1", True], "b": {"c": "d"}}}
    write_config(plane, cluster={"tls-server-name": "localhost", "extensions": [extension]}, args=["a b", "$c"],
                 env=[{"name": "HOME", "value": "/run/home"}], provideClusterInfo=True, interactiveMode="Never")
    answer(host, token)
    assert request(host) == "absent"
    ours = told()
    plane.kubectl(f"--kubeconfig={CONFIG}", "get", "configmaps")
    assert len(runs(host)) > 1 and ours == told() and ours[:2] == ("a b $c", "/run/home")


def test_a_refused_credential_is_renewed_once(plane, host, token):
    write_config(plane)
    answer(host, {"token": "revoked"}, hours=1)
    assert "with 401" in request(host) and len(runs(host)) == 2
    answer(host, token, run=4)
    assert request(host) == "absent" and len(runs(host)) == 4


def test_an_expired_certificate_is_renewed_and_a_current_one_is_kept(plane, host):
    write_config(plane)
    answer(host, certificate(plane, "stranger", "none"), hours=-1)
    extender = Extender(host, f"--kubeconfig={CONFIG}")
    extender.daemon.wait_for_log('User "stranger" cannot list')
    answer(host, certificate(plane, "operator"), hours=1)
    extender.wait_until_listed()
    before = runs(host)
    absent = {"metadata": {"name": "a", "namespace": "default", "uid": "1"}}
    assert "404" in extender.bind(absent, "a")
    assert runs(host) == before
    assert extender.daemon.stop() == 0


def test_the_agent_takes_up_a_plugin_that_comes_late_and_tells_why_it_fails(plane, host):
    agent = start_agent(plane, "late")
    write_config(plane, path="/etc/rocport/kubeconfig", command=f"{FOLDER}/plugin")
    try:
        agent.daemon.wait_for_log("ended with status 1: cat: answer: No such file")
        agent.wait_for_value(0, "agent_task_up", task="node")
        answer(host, certificate(plane, "system:node:late", "system:nodes"))
        wait_for(lambda: is_labelled(plane, "late"), "the labels")
        helper = host.run("pidof", "rocport-login").stdout.strip()
        assert {"CapPrm:\t0000000000000000", "NoNewPrivs:\t1"} <= set(host.read(f"/proc/{helper}/status").splitlines())
    finally:
        host.sh("rm /etc/rocport/kubeconfig")
        assert agent.daemon.stop() == 0
    assert host.run("pidof", "rocport-login", check=False).stdout == ""


def test_a_plugin_that_hangs_holds_up_nothing_and_ends_with_the_agent(plane, host):
    def hanging():
        return host.run("pgrep", "-xf", "sleep 3601", check=False).stdout.split()

    write_config(plane)
    host.write(f"{FOLDER}/hang", "")
    agent = start_agent(plane, "hung", f"--kubeconfig={CONFIG}")
    assert len(wait_for(hanging, "the plugin")) == 1
    assert agent.scrape().select("gpu_info")
    assert agent.daemon.stop() == 0
    assert hanging() == [] and "did not finish" not in agent.daemon.log()


def test_the_certificate_is_checked_against_the_tls_server_name(plane, host, token):
    elsewhere = {"server": f"https://127.0.0.2:{PORT}"}
    write_config(plane, token, elsewhere)
    assert "'127.0.0.2'" in request(host)
    write_config(plane, token, elsewhere | {"tls-server-name": "localhost"})
    assert request(host) == "absent"
    write_config(plane, token, {"tls-server-name": "other.invalid"})
    assert "certificate subject name matches target host" in request(host) and "'other.invalid'" in request(host)
