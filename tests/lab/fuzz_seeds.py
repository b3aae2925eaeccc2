"""What each fuzz target starts from. A seed that its parser refuses would leave most of that parser unreached."""

import json
from collections.abc import Callable
from pathlib import Path

from lab import bundles, sharing
from lab.host import LIBRARIES
from lab.trees import tree

_TOML = "version = 2 # c\r\n[a]\n  old = 'x'\n  b.c = {d = [1, 2.5]}\n[[e]]\n[runtimes.\"r.x\"]\nf = \"\"\"\ng\"\"\"\n"
_JSON = ('{\n  "a": {"old": [1, {"b": null}]},\n'
         '  "default-runtime": "rocport", "runtimes": {"r": {"path": "\\u00e9"}}\n}')
_INSTANT = {"wall_ms": 1772353800000, "steady_ms": 5000}
_TENURE = {"key": "k", "holder": {"pod_namespace": "a", "pod": "b", "pod_uid": "c", "container": "d"},
           "gpu": {"name": "pci-0000-3d-00.0", "uuid": "GPU-1", "model": "MI210", "device_id": "0x740f",
                   "gfx_target": "gfx90a", "partitions": 1, "gib": 16, "shared": True},
           "share_gib": 3, "since": _INSTANT, "until": _INSTANT, "ending": 0, "kubernetes": True, "listed": True,
           "run": "r", "run_is_guess": False, "end_witnessed": False}
_SCAN = "rocport tree scan 2\n2 /t1 7 /t/a.so1 0 0 1 9 libc.so.61 10 GLIBC_2.384294967295 0 1 4 a.so0 0 0 0 1 2 /t77 "

SEEDS: dict[str, list[str | Callable[[], bytes]]] = {
    "selector": ["all", "any:2", "0-0, 2,0000:3d:00.0,pci-0000-3d-00.0-p1,GPU-abc,0xabc,gfx90a"],
    "properties": ["domain 0\ngfx_target_version 90402\n", "6.2.0-66", "0 100000 65536\n"],
    "group": ["root:x:0:\nrender:x:109:a,b\n"],
    "elf": [lambda: (tree("debian13") / LIBRARIES[1:] / "libdl.so.2").read_bytes()],
    "loader-cache": [lambda: (tree("debian13") / "etc/ld.so.cache").read_bytes(),
                     "ld.so-1.7.0\0\1\0\0\0\3\3\0\0\0\0\0\0\0\0\0\0liba.so.1\0"],
    "arguments": ["--root /r --log=file:x --log-format json create -b /b --pid-file p id", "run -db/x -f c id"],
    "json-edit": [f"{_JSON}\0{_JSON}"],
    "toml-edit": [f"{_TOML}\0{_TOML}"],
    "settings": ['runtime = "crun"\nrocm_prefixes = ["/a"]\n[[pool]]\ngpus = "0"\nshare = "memory"\nreserve_gib = 2\n'
                 'on_overrun = "stop"\noverrun_grace_seconds = 5\n'],
    "spec": [json.dumps(bundles.add_hook(bundles.spec("r", env=["AMD_VISIBLE_DEVICES=0"], annotations={
        "rocport.rocm": "6.2"}), "createRuntime"))],
    "state": ['{"ociVersion": "1.0.2", "id": "a", "status": "creating", "pid": 7, "bundle": "/b", "root": "/r"}'],
    "scan": [_SCAN],
    "holding": ["boot.7.99.held\nrocport-holding 1\ncontainer a\ndoor shim\npid-namespace 4\nwall-ms 1772353800000\n"
                "steady-ms 5000\npod b\ngpu pci-0000-3d-00.0\n"],
    "tracker": [json.dumps({"version": 1, "boot_id": "b", "tenures": [_TENURE], "running": ["r"], "finished": []})],
    "node-report": [sharing.report([sharing.Gpu(16, {"a": 3}), sharing.Gpu(64, pool="whole", healthy=False)])],
    "checkpoint": [json.dumps({"Data": {"PodDeviceEntries": [
        {"PodUID": "u", "ContainerName": "c", "ResourceName": sharing.RESOURCE,
         "DeviceIDs": {"0": ["pci-0000-3d-00.0_gib7", "0000:da:00.0"]}}]}, "Checksum": 1})],
    "pod": [json.dumps(sharing.pod_object("p", 3, "2k", init=[8], node="a") | {"status": {"phase": "Running"}})],
    "extender-request": [sharing.as_go_writes({"Pod": sharing.pod_object("p", 3), "Nodes": None,
                                               "NodeNames": ["a", "b.c"]}).decode(),
                         '{"PodName": "p", "PodNamespace": "a", "PodUID": "u", "Node": "n"}'],
    "cdi-spec": ['{"cdiVersion": "0.6.0", "kind": "amd.com/gpu", "devices": [{"name": "0", "containerEdits": '
                 '{"deviceNodes": [{"path": "/dev/kfd"}]}}], "containerEdits": {"hooks": [{"path": "/rocport-hook"}]}}',
                 "cdiVersion: 0.6.0\nkind: amd.com/gpu\ndevices:\n- name: all\n  containerEdits: &e\n"
                 "    mounts: [{hostPath: /a, containerPath: /b}]\ncontainerEdits: *e\n"],
    "period": ["2026-03-01T08:30:00.250+01:00\n2026-04-01"],
    "prices": ['Model;Price\r\n"MI210";"0,75 €"\n*;1\n'],
    "usage-answer": ['{"version": 1, "now_ms": 9, "behind": false, "bytes": SIZE, "boots": ["b"], "coverage": '
                     '{"unseen_ends": 1, "nodes": [["n", 1, [[2, 3, false], [5, 8, true]]]], '
                     '"losses": [["k", "n", 3, 4, 2]]}, "tariffs": [["MI210", "0x740f", "gfx90a", 64]]}\n'
                     + "team pod main name image owner 0 1 3600000 7 5 10 ".replace(" ", "\0") * 2],
    "kubeconfig": ["current-context: a\ncontexts: [{name: a, context: {cluster: c, user: u}}]\n"
                   "clusters: [{name: c, cluster: {server: 'https://localhost', certificate-authority-data: YQ==}}]\n"
                   "users: [{name: u, user: {token: t}}]\n"],
    "undo-records": [json.dumps({"format": 1, "files": [
        {"file": "/f", "form": "json", "users": [{"engine": "docker", "config": "/f"}], "folders": ["/d"],
         "original": None, "written": "{}"}]})],
    "kept-modes": ['"0000:3d:00.0" = { device = "1002:74a1", mode = "CPX" }\n'],
    "vfio-gpus": ["# A note\n0000:3d:00.0 1002:740f\n"],
}


def write_seeds(target: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"seed-{number}" for number in range(len(SEEDS[target]))]
    for file, seed in zip(files, SEEDS[target]):
        file.write_bytes(seed.encode() if isinstance(seed, str) else seed())
    return files
