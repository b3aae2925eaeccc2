"""The Helm chart against a real API server: what it may do, and what it may not."""

import json
import tomllib

import pytest
import yaml

from lab.chart import Chart
from lab.control_plane import ControlPlane, kubernetes_host
from lab.dra import USE_DRA
from lab.host import REPOSITORY, wait_for

EVERYTHING = {"extender": {"enabled": True, "tlsSecret": "tls"}, "runtimeClass": {"enabled": True}}


@pytest.fixture(scope="module")
def chart():
    with kubernetes_host() as host:
        chart = Chart(ControlPlane(host))
        # With no `dra` among its values, as an earlier chart left it.
        defaults = host.path("/lab/chart/values.yaml")
        text = defaults.read_text()
        defaults.write_text(json.dumps({key: each for key, each in yaml.safe_load(text).items() if key != "dra"}))
        chart.install(EVERYTHING)
        defaults.write_text(text)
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


def test_a_release_from_before_the_driver_takes_it_on_and_keeps_it_until_it_is_turned_off(chart):
    def state():
        pod = chart.plane.request("GET", "/apis/apps/v1/namespaces/rocport/daemonsets/rocport-node")["spec"]["template"]
        classes = chart.plane.request("GET", "/apis/resource.k8s.io/v1/deviceclasses")["items"]
        return ([each["name"] for each in pod["spec"]["containers"]], [each["metadata"]["name"] for each in classes],
                rights(chart, "rocport-node") - before)

    before = rights(chart, "rocport-node")
    with_driver = (["plugin", "agent", "dra"], ["gpu.amd.com", "gpu.amd.com-shared"], {
        "get resourceclaims", *(f"{verb} resourceslices" for verb in ("list", "watch", "create", "update", "delete"))})
    assert "dra" not in json.loads(chart.helm("get", "values", "rocport", "--all", "--output=json").stdout)
    assert "gpu.amd.com offers the GPUs" in chart.upgrade({"node": {"settings": USE_DRA}}).stdout
    wait_for(lambda: state() == with_driver, "the driver")
    assert "The DRA driver stands by" in chart.upgrade({"node": {"settings": ""}}).stdout
    assert state() == with_driver
    assert "DRA" not in chart.upgrade({"dra": {"enabled": False}}).stdout
    wait_for(lambda: state() == (["plugin", "agent"], [], set()), "its end")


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
    ({"dra": {"enabled": "yes"}}, "enabled"),
    ({"dra": {"enabled": False}, "node": {"settings": USE_DRA}}, "nothing would offer the GPUs"),
    ({"dra": {"enabled": True, "port": 9487}}, "must differ"),
])
def test_wrong_values_are_refused(chart, values, complaint):
    result = chart.render(values)
    assert result.returncode != 0 and complaint in result.stderr


def test_nodes_with_the_packages_get_no_daemonset(chart):
    assert set(pod_specs(chart, EVERYTHING | {"node": {"enabled": False}})) == {"Deployment", "Pod"}


def containers(chart, values, *flags):
    return {each["name"]: each for each in pod_specs(chart, values, *flags)["DaemonSet"]["containers"]}


@pytest.mark.parametrize("settings", [
    "kubernetes='dra'", '# Ours.\r\ncard_nodes = true\r\n\t"kubernetes"\t=  "dra" # Not "device-plugin".\r\n',
    "'kubernetes' = '''dra'''", 'kubernetes = """\ndra"""', f"\ufeff{USE_DRA}", "", f"#{USE_DRA}",
    f"card_nodes = true # {USE_DRA}",
    f'kubernetes = "device-plugin" # {USE_DRA}', "runtime = \"kubernetes = 'dra'\""])
def test_the_driver_comes_exactly_when_the_settings_choose_it(chart, settings):
    is_chosen = tomllib.loads(settings.removeprefix("\ufeff")).get("kubernetes") == "dra"
    assert ("dra" in containers(chart, {"node": {"settings": settings}})) == is_chosen


def test_the_driver_has_the_kubelets_own_paths_and_the_others_only_read_its_claims(chart):
    values, k0s = {"node": {"settings": USE_DRA}}, "--kube-version=v1.34.1+k0s"
    folders, found = host_folders(chart, values, k0s), containers(chart, values, k0s)
    mounts = {name: {mount.pop("name"): mount for mount in each["volumeMounts"]} for name, each in found.items()}
    assert "--kubelet-dir=/var/lib/k0s/kubelet" in found["dra"]["command"]
    for name, folder in ("dra", "plugins/gpu.amd.com"), ("plugins-registry", "plugins_registry"):
        assert mounts["dra"][name] == {"mountPath": folders[name]["path"]} == {
            "mountPath": f"/var/lib/k0s/kubelet/{folder}"}
    for name in "plugin", "agent":
        assert mounts[name]["dra"] == {"mountPath": "/var/lib/kubelet/plugins/gpu.amd.com", "readOnly": True}
    assert "token" not in mounts["plugin"]


def test_nodes_with_the_packages_get_only_the_classes_that_the_package_has_too(chart):
    def objects(text):
        return [each for each in yaml.safe_load_all(text)
                if each and not each["metadata"]["name"].endswith("-validation")]

    values = {"node": {"enabled": False}, "dra": {"enabled": True}}
    classes = objects((REPOSITORY / "deploy/helm/rocport/files/device-classes.yaml").read_text())
    assert len(classes) == 2 and objects(chart.render(values).stdout) == classes
    assert pod_specs(chart, values)["Pod"]["containers"][0]["resources"] == {"claims": [{"name": "gpu"}]}
    values["dra"]["deviceClasses"] = False
    assert objects(chart.render(values).stdout) == []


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


@pytest.mark.parametrize("settings", ["", USE_DRA])
def test_the_openshift_files_match_the_chart(chart, settings):
    """No OpenShift runs here, so this only keeps them from drifting."""
    def load(name):
        return yaml.safe_load((REPOSITORY / f"deploy/openshift/{name}.yaml").read_text())

    constraints = load("security-context-constraints")
    pod = pod_specs(chart, {"node": {"settings": settings}})["DaemonSet"]
    assert constraints["users"] == [f"system:serviceaccount:rocport:{pod['serviceAccountName']}"]
    assert set(constraints["volumes"]) == {key for volume in pod["volumes"] for key in volume} - {"name"}
    assert (constraints["allowHostPID"], constraints["allowHostNetwork"]) == (pod["hostPID"], pod["hostNetwork"])
