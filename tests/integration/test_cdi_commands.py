"""`rocport cdi generate`, `list` and `validate`."""

import json

import pytest
import yaml

from lab import images
from lab.engines import HOOK, Podman
from lab.machine import TOPOLOGY, Card, Machine, no_driver, partitioned, reference

SPEC = "/run/cdi/rocport.json"
NAMES = ["0", "pci-0000-3d-00.0", "1", "pci-0000-da-00.0", "GPU-0123456789abcdef", "GPU-9a1b2c3d4e5f6071", "all"]


@pytest.fixture
def host(host):
    host.run("rocport", "cdi", "generate")
    return host


def cdi(host, *arguments):
    return host.run("rocport", "cdi", *arguments, check=False)


def complaint(host, *arguments):
    result = cdi(host, "validate", *arguments)
    assert result.returncode == 1, result
    return result.stderr


def listed(host):
    return {line.split()[0].split("=")[1]: line for line in cdi(host, "list").stdout.splitlines()[1:]}


def rival(*names, kind="amd.com/gpu"):
    edits = {"deviceNodes": [{"path": "/dev/dri/card1"}]}
    return {"cdiVersion": "0.5.0", "kind": kind, "devices": [{"name": name, "containerEdits": edits} for name in names]}


def test_the_spec_uses_only_the_fields_of_version_0_5_0(host):
    def node(path):
        return {"path": path, "fileMode": 0o660, "permissions": "rw"}

    first, second = node("/dev/dri/renderD128"), node("/dev/dri/renderD129")
    nodes = [[first], [first], [second], [second], [second], [first], [first, second]]
    assert json.loads(host.path(SPEC).read_text()) == {
        "cdiVersion": "0.5.0", "kind": "amd.com/gpu",
        "containerEdits": {"deviceNodes": [node("/dev/kfd")], "hooks": [
            {"hookName": "createRuntime", "path": HOOK, "args": ["rocport-hook", "prestart"],
             "env": ["ROCPORT_DOOR=cdi"], "timeout": 60}]},
        "devices": [{"name": name, "containerEdits": {"deviceNodes": each}} for name, each in zip(NAMES, nodes)]}
    assert cdi(host, "generate", "--output", "-").stdout == host.path(SPEC).read_text()


def test_all_can_read_the_spec_whatever_the_umask(host):
    host.sh("umask 077; rocport cdi generate --output /etc/new/cdi/gpus.json")
    assert host.run("runuser", "-u", "nobody", "cat", "/etc/new/cdi/gpus.json").stdout == host.path(SPEC).read_text()


def test_a_current_spec_is_not_written_again(host):
    before = host.path(SPEC).stat().st_ino
    assert "up to date" in cdi(host, "generate").stdout
    assert host.path(SPEC).stat().st_ino == before


@pytest.mark.parametrize("flags", [[], ["--if-present"]])
def test_an_unreadable_topology_is_named_and_keeps_the_old_spec(host, flags):
    before = host.path(SPEC).read_text()
    properties = f"/sys/{TOPOLOGY}/nodes/3/properties"
    host.sh(f"rm {properties}; mkdir {properties}")
    result = cdi(host, "generate", *flags)
    assert result.returncode == 1 and properties in result.stderr
    assert host.path(SPEC).read_text() == before


def test_a_full_disk_keeps_the_old_spec(host):
    host.sh("mount -t tmpfs -o size=8k full /run/cdi; rocport cdi generate")
    before = host.path(SPEC).read_text()
    host.set_machine(partitioned())
    assert "No space left" in cdi(host, "generate").stderr
    assert [(path.name, path.read_text()) for path in host.path("/run/cdi").iterdir()] == [("rocport.json", before)]


def test_no_gpu_is_an_error_unless_the_spec_is_wanted_only_if_present(host):
    host.set_machine(no_driver())
    result = cdi(host, "generate")
    assert result.returncode == 1 and "modprobe amdgpu" in result.stderr and host.path(SPEC).exists()
    assert "names devices that are gone" in complaint(host)
    for _ in range(2):
        assert cdi(host, "generate", "--if-present").returncode == 0
        assert not host.path(SPEC).exists()
    host.set_machine(reference())
    assert cdi(host, "generate", "--if-present").returncode == 0
    assert cdi(host, "validate").returncode == 0


def test_someone_elses_file_is_never_removed(host):
    host.set_machine(no_driver())
    theirs = host.write("/etc/cdi/amd.json", json.dumps(rival("0")))
    assert "left alone" in cdi(host, "generate", "--if-present", "--output", "/etc/cdi/amd.json").stderr
    assert theirs.exists()


@pytest.mark.parametrize("addresses, said", [
    (["3d"], ["do not exist: /dev/dri/renderD129", "are gone: 1, pci-0000-da-00.0"]),
    (["3d", "da", "db"], ["lacks devices: 2, pci-0000-db-00.0"]),
    (["da", "3d"], ["wrong nodes for: " + ", ".join([*NAMES[:4], "all"])])], ids=["removed", "added", "renumbered"])
def test_validate_says_what_is_stale_and_a_refresh_repairs_it(host, addresses, said):
    host.set_machine(Machine([Card(f"0000:{bus}:00.0") for bus in addresses]))
    text = complaint(host)
    assert all(part in text for part in [*said, "run `rocport cdi generate`"]), text
    cdi(host, "generate")
    assert cdi(host, "validate").returncode == 0


def test_validate_names_a_file_that_an_upgrade_took_away(host):
    spec = json.loads(host.path(SPEC).read_text())
    spec["containerEdits"]["hooks"][0]["path"] = "/opt/old/rocport-hook"
    spec["containerEdits"]["mounts"] = [{"hostPath": "/opt/libx.so.1.13", "containerPath": "/lib/libx.so.1"}]
    host.write(SPEC, json.dumps(spec))
    assert "do not exist: /opt/libx.so.1.13, /opt/old/rocport-hook" in complaint(host)


def test_layout_is_not_staleness_but_any_changed_value_is(host):
    text = host.path(SPEC).read_text()
    for same in "\ufeff" + text.replace("\n", "\r\n"), json.dumps(json.loads(text), indent="\t", sort_keys=True), \
            yaml.safe_dump(json.loads(text)):
        host.write(SPEC, same)
        assert cdi(host, "validate").returncode == 0, same
    for changed in text.replace('"rw"', '"rwm"'), text.replace("432", '"432"'):
        host.write(SPEC, changed)
        assert "differs from what" in complaint(host)
    host.write(SPEC, text, mode=0o600)
    assert "mode 0600" in complaint(host)


def test_a_broken_spec_is_refused_with_the_reason(host):
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    for text, said in [('{\n"kind": ["x"', "line 2"), ("", "no kind"), ("[1]", "no kind"), ("[" * 100000, "not a CDI"),
                       ("kind: x\na: &a [*a]", "nests too deep"), (f"kind: x\na0: &a0 x\n{doubling}", "too large"),
                       ("kind: amd.com/gpu\ndevices: [1, {name: [], containerEdits: 2}]", "lacks devices"),
                       (json.dumps(rival("0", kind="vendor.com/gpu")), "vendor.com/gpu")]:
        host.write(SPEC, text)
        assert said in complaint(host), text[:80]
    host.path(SPEC).unlink()
    assert "No such file" in complaint(host)


def test_a_spec_kept_elsewhere_is_found_or_can_be_named(host):
    host.sh(f"mkdir /etc/cdi /srv/specs; cp {SPEC} /srv/specs; mv {SPEC} /etc/cdi/gpus.json")
    assert cdi(host, "validate").stdout.startswith("/etc/cdi/gpus.json is up to date")
    assert cdi(host, "validate", "/srv/specs/rocport.json").returncode == 0
    host.write("/run/cdi/amd.json", json.dumps(rival("0")))
    assert "ranks higher" in complaint(host, "--path", "/etc/cdi/gpus.json")


@pytest.mark.parametrize("path, write, said, source", [
    ("/run/cdi/amd.json", json.dumps, "engines drop a name", "several"),
    ("/run/cdi/amd.yaml", yaml.safe_dump, "engines drop a name", "several"),
    ("/etc/cdi/amd.yaml", yaml.safe_dump, "ranks lower", "/var/run/cdi/rocport.json")])
def test_a_rival_file_is_found_and_has_the_effect_that_is_said(host, path, write, said, source):
    host.write(path, write(rival("0", "7")))
    text = complaint(host)
    assert f"{path} also claims 0;" in text and said in text
    assert source in listed(host)["0"] and path in listed(host)["7"]
    result = Podman(host).run(["--device=amd.com/gpu=0"], images.busybox(host), "ls", "/dev/dri", check=False)
    assert "unresolvable" in result.stderr if source == "several" else result.stdout == "by-path\nrenderD128\n"


def test_files_that_claim_nothing_are_ignored(host):
    host.write("/run/cdi/nvidia.yaml", yaml.safe_dump(rival("0", "all", kind="nvidia.com/gpu")))
    host.write("/run/cdi/dra.json", json.dumps(rival("0", kind="k8s.gpu.amd.com/gpu")))
    host.write("/run/cdi/broken.json", "{")
    host.write("/run/cdi/amd.json.bak", json.dumps(rival("0")))
    host.write("/run/cdi/old.json/amd.json", json.dumps(rival("0")))
    assert cdi(host, "validate").returncode == 0


def test_list_shows_every_name_and_whether_engines_know_it(host):
    assert list(listed(host)) == NAMES
    assert listed(host)["1"].split() == ["amd.com/gpu=1", "/var/run/cdi/rocport.json", "/dev/dri/renderD129"]
    host.set_machine(partitioned())
    assert "none: run `rocport cdi generate`" in listed(host)["pci-0000-80-00.0-p7"]
    cdi(host, "generate")
    assert len(listed(host)) == 2 * 64 + 8 + 1


def test_a_unique_id_names_every_partition_that_has_it(host):
    host.set_machine(Machine([Card("0000:10:00.0"), Card("0000:20:00.0", partitions=2, gfx=90402, unique_id=0xAB)]))
    cdi(host, "generate")
    assert [name for name in listed(host) if name.startswith("GPU-")] == ["GPU-00000000000000ab"]
    seen = Podman(host).run(["--device=amd.com/gpu=GPU-00000000000000ab"], images.busybox(host), "ls", "/dev/dri")
    assert seen.stdout.split() == ["by-path", "renderD129", "renderD130"]
