"""The Helm chart against a real API server: what it may do, and what it may not."""

import json

import pytest
import yaml

from lab.chart import Chart
from lab.control_plane import ControlPlane, kubernetes_host
from lab.host import REPOSITORY, wait_for

EVERYTHING = {"extender": {"enabled": True, "tlsSecret": "tls"}, "runtimeClass": {"enabled": True}}


@pytest.fixture(scope="module")
def chart():
    with kubernetes_host() as host:
        chart = Chart(ControlPlane(host))
        chart.install(EVERYTHING)
        yield chart


def pod_specs(chart, values, *flags):
    """As {kind: the spec of its pods}."""
    objects = filter(None, yaml.safe_load_all(chart.render(values, *flags).stdout))
    return {each["kind"]: each["spec"] if each["kind"] == "Pod" else each["spec"]["template"]["spec"]
            for each in objects if each["kind"] in ("Pod", "DaemonSet", "Deployment")}


def rights(chart, account):
    review = chart.plane.kubectl(
        "create", "--validate=false", "--filename=-", "--output=json", f"--as=system:serviceaccount:rocport:{account}",
        stdin='{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", '
              '"spec": {"namespace": "rocport"}}')
    return {f"{verb} {resource}" for rule in json.loads(review.stdout)["status"]["resourceRules"]
            for resource in rule["resources"] for verb in rule["verbs"] if not resource.startswith("selfsubject")}


def test_only_the_daemonset_is_privileged(chart):
    chart.plane.request("POST", "/api/v1/namespaces", {
        "metadata": {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})

    def admitted(spec):
        try:
            return bool(chart.plane.request("POST", "/api/v1/namespaces/strict/pods?dryRun=All",
                                            {"metadata": {"name": "trial"}, "spec": spec}))
        except RuntimeError as error:
            assert "violates PodSecurity" in str(error)
            return False

    assert {kind: admitted(spec) for kind, spec in pod_specs(chart, EVERYTHING).items()} == {
        "DaemonSet": False, "Deployment": True, "Pod": True}


def test_the_accounts_have_these_rights_and_no_more(chart):
    assert rights(chart, "rocport-node") == {
        "get nodes", "patch nodes", "create events", "list pods", "watch pods", "list namespaces", "watch namespaces",
        "create tokenreviews", "create subjectaccessreviews", "create configmaps"}
    assert rights(chart, "rocport-usage") == {"get usage"}
    assert rights(chart, "rocport-extender") == {
        "list nodes", "watch nodes", "get pods", "list pods", "watch pods", "create pods/binding"}


def host_folders(chart, values, *flags):
    return {volume["name"]: volume["hostPath"] for volume in pod_specs(chart, values, *flags)["DaemonSet"]["volumes"]
            if "hostPath" in volume}


def test_the_hosts_folders_follow_the_values_and_k0s(chart):
    def pod_resources(values):
        return host_folders(chart, values, "--kube-version=v1.34.1+k0s")["pod-resources"]

    assert pod_resources({}) == {"path": "/var/lib/k0s/kubelet/pod-resources", "type": "DirectoryOrCreate"}
    assert pod_resources({"node": {"kubeletFolder": "/data"}})["path"] == "/data/pod-resources"
    talos = host_folders(chart, {"node": {"cdiFolder": "/var/cdi/dynamic"}})
    assert talos["cdi"]["path"] == "/var/cdi/dynamic"
    assert not any(each["path"].startswith("/etc/") for each in talos.values())


@pytest.mark.parametrize("values, complaint", [
    ({"extender": {"enabled": True}}, "extender.tlsSecret"),
    ({"node": {"hookFolder": "opt/rocport"}}, "hookFolder"),
    ({"node": {"hookfolder": "/opt/rocport"}}, "hookfolder"),
    ({"node": {"enabled": "false"}}, "enabled"),
])
def test_wrong_values_are_refused(chart, values, complaint):
    result = chart.render(values)
    assert result.returncode != 0 and complaint in result.stderr


def test_nodes_with_the_packages_get_no_daemonset(chart):
    assert set(pod_specs(chart, EVERYTHING | {"node": {"enabled": False}})) == {"Deployment", "Pod"}


def test_the_quota_example_limits_a_team(chart):
    plane = chart.plane
    plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": "team"}})
    plane.kubectl("apply", "--namespace=team", "--filename=-",
                  stdin=(REPOSITORY / "deploy/resource-quota.yaml").read_text())
    plane.start_controllers("resourcequota")
    wait_for(lambda: plane.request("GET", "/api/v1/namespaces/team/resourcequotas/amd-gpus")["status"].get("used"),
             "the quota to count")

    def create(name, resource, count):
        plane.request("POST", "/api/v1/namespaces/team/pods", {"metadata": {"name": name}, "spec": {
            "containers": [{"name": "main", "image": "none", "resources": {"limits": {resource: count}}}]}})

    for name, resource, quota in ("whole", "amd.com/gpu", 4), ("shared", "amd.com/gpu-mem", 48):
        create(name, resource, quota)
        with pytest.raises(RuntimeError, match="exceeded quota"):
            create("more", resource, 1)


def test_the_openshift_files_match_the_chart(chart):
    """No OpenShift runs here, so this only keeps them from drifting."""
    def load(name):
        return yaml.safe_load((REPOSITORY / f"deploy/openshift/{name}.yaml").read_text())

    constraints, pod = load("security-context-constraints"), pod_specs(chart, {})["DaemonSet"]
    assert constraints["users"] == [f"system:serviceaccount:rocport:{pod['serviceAccountName']}"]
    assert set(constraints["volumes"]) == {key for volume in pod["volumes"] for key in volume} - {"name"}
    assert (constraints["allowHostPID"], constraints["allowHostNetwork"]) == (pod["hostPID"], pod["hostNetwork"])
