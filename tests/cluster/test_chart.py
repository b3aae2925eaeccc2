"""The Helm chart against a real API server: what it may do, and what it may not."""

import collections
import json
import re
import tomllib

import pytest
import yaml

from lab.chart import Chart
from lab.control_plane import PORT, ControlPlane, kubernetes_host
from lab.dra import USE_DRA, Claim, request
from lab.host import REPOSITORY, wait_for

FILES = REPOSITORY / "deploy/helm/rocport/files"
EVERYTHING = {"extender": {"enabled": True, "tlsSecret": "tls"}, "runtimeClass": {"enabled": True}}
OPTIONS = {name: {"enabled": True} for name in (
    "serviceMonitor", "prometheusRule", "dashboard", "networkPolicy", "seccompProfile", "memoryUnitPolicy")}


@pytest.fixture(scope="module")
def chart():
    with kubernetes_host() as host:
        chart = Chart(ControlPlane(host))
        # With only the values that an earlier chart left.
        defaults = host.path("/lab/chart/values.yaml")
        text = defaults.read_text()
        earlier = {key: each for key, each in yaml.safe_load(text).items()
                   if key not in ("dra", "enabled", "nameOverride", *OPTIONS)}
        del earlier["node"]["updateStrategy"]
        defaults.write_text(json.dumps(earlier))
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
        "create tokenreviews", "create subjectaccessreviews", "create configmaps", "get nodes/status",
        "patch nodes/status"}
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
    ({"enabled": False}, "condition: rocport.enabled"),
    ({"node": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}}, "maxSurge"),
    ({"serviceMonitor": {"interval": "10"}}, "interval"),
    ({"dashboard": {"labels": {"grafana_dashboard": 1}}}, "grafana_dashboard"),
    ({"serviceMonitor": {"enabled": True}, "node": {"enabled": False}}, "needs node.enabled"),
    ({"seccompProfile": {"enabled": True}, "node": {"enabled": False}}, "needs node.enabled"),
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
    classes = objects((FILES / "device-classes.yaml").read_text())
    assert len(classes) == 2 and objects(chart.render(values).stdout) == classes
    assert pod_specs(chart, values)["Pod"]["containers"][0]["resources"] == {"claims": [{"name": "gpu"}]}
    values["dra"]["deviceClasses"] = False
    assert objects(chart.render(values).stdout) == []


def test_the_quota_example_limits_a_team_under_every_name(chart):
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
    modes = [f"{compute}px_nps{memory}" for compute in "sdtqc" for memory in "123468"]
    for name in "gpu", "gpu-mem", *modes:
        with pytest.raises(RuntimeError, match="exceeded quota"):
            create("more", f"amd.com/{name}", 1)
    for each in yaml.safe_load_all((FILES / "device-classes.yaml").read_text()):
        with pytest.raises(RuntimeError, match="exceeded quota"):
            Claim(plane, "more", "team", requests=[request(deviceClassName=each["metadata"]["name"])])


@pytest.fixture(scope="module")
def options(chart):
    """The installed objects as {kind: {name: object}}, once an upgrade that reuses the old values has asked for all."""
    chart.define_operator_kinds()
    chart.plane.request("POST", "/apis/apps/v1/namespaces/default/deployments", workload("Deployment", "3Gi", "old"))
    assert "networkPolicy.controlPlane" in chart.upgrade(OPTIONS).stdout
    found = collections.defaultdict(dict)
    for each in json.loads(chart.plane.kubectl(
            "get", "services,servicemonitors,prometheusrules,configmaps,networkpolicies,daemonsets,deployments",
            "--namespace=rocport", "--output=json").stdout)["items"]:
        found[each["kind"]][each["metadata"]["name"]] = each
    return found


def test_alerts_and_dashboard_are_the_packages_own_and_are_found_by_labels(chart, options):
    rules, dashboard = options["PrometheusRule"]["rocport-alerts"], options["ConfigMap"]["rocport-dashboard"]
    assert rules["spec"] == yaml.safe_load((FILES / "monitoring/alerts.yml").read_text())
    assert dashboard["data"] == {"rocport.json": (FILES / "monitoring/dashboard.json").read_text()}
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    labels = {"release": "true", "app.kubernetes.io/name": 'a"\nb: c'}
    for value, kind in ("serviceMonitor", "ServiceMonitor"), ("prometheusRule", "PrometheusRule"):
        (found,) = chart.objects({value: {"enabled": True, "labels": labels}}, kind)
        assert labels.items() < found["metadata"]["labels"].items()


def test_the_service_monitor_leads_to_the_agents_port_and_nothing_else_does(options):
    monitor, service = (options[kind]["rocport-node"] for kind in ("ServiceMonitor", "Service"))
    pod = options["DaemonSet"]["rocport-node"]["spec"]["template"]
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert (endpoint["port"], endpoint["interval"]) == (port["name"], "10s")
    assert port["targetPort"] == pod["spec"]["containers"][1]["ports"][0]["name"]
    assert "prometheus.io/scrape" not in pod["metadata"]["annotations"]


def test_network_policies_select_our_pods_and_admit_the_named_peers(chart, options):
    for kind, name in ("DaemonSet", "rocport-node"), ("Deployment", "rocport-extender"):
        policy, pod = options["NetworkPolicy"][name]["spec"], options[kind][name]["spec"]["template"]
        assert policy["podSelector"]["matchLabels"] == pod["metadata"]["labels"]
        assert [port["port"] for rule in policy["ingress"] for port in rule["ports"]] == [
            port["containerPort"] for each in pod["spec"]["containers"] for port in each.get("ports", [])]
        assert {"protocol": "TCP", "port": PORT} in policy["egress"][0]["ports"]
    # With no peer at all, a rule would admit everyone.
    assert len(options["NetworkPolicy"]["rocport-node"]["spec"]["ingress"][0]["from"]) == 2
    scraper, plane = {"podSelector": {"matchLabels": {"app": "scraper"}}}, {"ipBlock": {"cidr": "10.0.2.2/32"}}
    values = EVERYTHING | {"networkPolicy": {"enabled": True, "scrapers": [scraper], "controlPlane": [plane]}}
    assert {each["metadata"]["name"]: each["spec"]["ingress"][0]["from"]
            for each in chart.objects(values, "NetworkPolicy")} == {
        "rocport-node": [scraper, plane], "rocport-extender": [plane]}


def workload(kind, share, name="trial", field="containers"):
    plain = {"name": "plain", "image": "none"}
    spec = {"containers": [plain], "restartPolicy": "Never" if "Job" in kind else "Always"}
    spec[field] = [*spec.get(field, []), plain | {"name": "gpu", "resources": {"limits": {"amd.com/gpu-mem": share}}}]
    if kind != "Pod":
        spec = {"template": {"metadata": {"labels": {"app": name}}, "spec": spec}}
    if kind == "CronJob":
        spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
    if kind in ("Deployment", "StatefulSet", "DaemonSet"):
        spec["selector"] = {"matchLabels": {"app": name}}
    return {"metadata": {"name": name}, "spec": spec}


@pytest.mark.usefixtures("options")
def test_a_share_with_a_unit_is_refused_with_what_to_write(chart):
    def advice(kind, share, **more):
        api = "api/v1" if kind == "Pod" else "apis/batch/v1" if "Job" in kind else "apis/apps/v1"
        try:
            chart.plane.request("POST", f"/{api}/namespaces/default/{kind.lower()}s?dryRun=All",
                                workload(kind, share, **more))
        except RuntimeError as error:
            return re.findall("takes no unit: ([^\"]*)", str(error))[0]
        return None

    wait_for(lambda: advice("Pod", "3Gi"), "the policy")
    for kind in "Pod", "Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob":
        assert (advice(kind, "3Gi"), advice(kind, 3)) == ("write 3, not 3Gi", None), kind
    assert advice("Pod", "24Gi", field="initContainers") == "write 24, not 24Gi"
    assert [advice("Pod", share) for share in ("1.5Gi", "3G", 3 << 30, "1Ti", "3Ki", "0", "192", 1000)] == [
        "write 2, not 1536Mi", "write 3, not 3G", "write 3, not 3221225472", "write 1024, not 1Ti", "write 1, not 3Ki",
        None, None, None]
    old = "/apis/apps/v1/namespaces/default/deployments/old"
    chart.plane.request("PATCH", old, {"spec": {"replicas": 0}})
    with pytest.raises(RuntimeError, match="write 4, not 4Gi"):
        chart.plane.request("PATCH", old, workload("Deployment", "4Gi", "old"))
    assert "needs admission policies" in chart.render(OPTIONS, "--kube-version=1.29.0").stderr


def test_a_parent_chart_can_have_it_twice_and_turn_each_off(chart):
    def daemon_sets(values):
        rendered = chart.helm("template", "site", "/lab/parent", "--values=-", stdin=json.dumps(values)).stdout
        objects = [each for each in yaml.safe_load_all(rendered) if each]
        assert len({(each["kind"], each["metadata"]["name"]) for each in objects}) == len(objects)
        return {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] == "DaemonSet"}

    host = chart.plane.host
    host.sh("mkdir -p /lab/parent/charts; cp -r /lab/chart /lab/parent/charts/rocport")
    host.write("/lab/parent/Chart.yaml", json.dumps({
        "apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [
            {"name": "rocport", "version": "*", "alias": alias, "condition": f"{alias}.enabled"}
            for alias in ("gpus", "More_GPUs")]}))
    both = daemon_sets({"gpus": OPTIONS | {"enabled": True, "image": {"pullSecrets": [{"name": "own"}]}},
                        "More_GPUs": OPTIONS | {"nameOverride": "more-gpus"},
                        "global": {"imagePullSecrets": ["one", {"name": "two"}], "other": 1}})
    assert set(both) == {"site-rocport-node", "site-more-gpus-node"}
    assert both["site-rocport-node"]["selector"] != both["site-more-gpus-node"]["selector"]
    assert both["site-rocport-node"]["template"]["spec"]["imagePullSecrets"] == [
        {"name": name} for name in ("own", "one", "two")]
    assert list(daemon_sets({"gpus": {"enabled": False}})) == ["site-rocport-node"]


@pytest.mark.parametrize("settings", ["", USE_DRA])
def test_the_openshift_files_match_the_chart(chart, settings):
    """No OpenShift runs here, so this only keeps them from drifting."""
    def load(name):
        return yaml.safe_load((REPOSITORY / f"deploy/openshift/{name}.yaml").read_text())

    constraints = load("security-context-constraints")
    pod = pod_specs(chart, OPTIONS | {"node": {"settings": settings}})["DaemonSet"]
    assert constraints["users"] == [f"system:serviceaccount:rocport:{pod['serviceAccountName']}"]
    assert set(constraints["volumes"]) == {key for volume in pod["volumes"] for key in volume} - {"name"}
    assert (constraints["allowHostPID"], constraints["allowHostNetwork"]) == (pod["hostPID"], pod["hostNetwork"])
