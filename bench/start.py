"""What shim and hook add to a container's start. `--against PATH` also times another runtime wrapper."""

import argparse
import json
import shutil
import statistics
from pathlib import Path
from typing import Any

from bench.harness import NOTHING, Case, report, time_in_turn, unit_milliseconds
from lab import bundles, images, rocm
from lab.engines import HOOK, SHIM, Docker
from lab.host import LIBRARIES, Host
from lab.machine import partitioned, reference


def spec_from_docker(host: Host) -> dict[str, Any]:
    """A config.json as Docker really writes it, with its seccomp profile."""
    docker = Docker(host)
    container = docker.start(["--user=65534"], images.busybox(host))
    text = host.sh(f"cat $(find /run/docker /run/containerd -path '*{container}/config.json')").stdout
    docker("rm", "--force", container)
    docker.daemon.stop()
    return dict(json.loads(text))


def bundle_case(host: Host, runtime: str, verb: str, config: dict[str, Any], gpus: str | None) -> Case:
    variables = [*config["process"]["env"], *([f"AMD_VISIBLE_DEVICES={gpus}"] if gpus else [])]
    folder = bundles.write(host, json.dumps(config | {"process": config["process"] | {"env": variables}},
                                            separators=(",", ":")))
    shutil.copy(host.path(f"{folder}/config.json"), host.path(f"{folder}/fresh.json"))
    return Case([runtime, verb, "--bundle", folder, Path(folder).name],
                (f"{folder}/fresh.json", f"{folder}/config.json"))


def time_create(host: Host, config: dict[str, Any], runtimes: dict[str, str]) -> None:
    # Ours finds it here, and AMD's on PATH.
    shutil.copy(host.path(NOTHING), host.path("/usr/local/sbin/runc"))
    host.run("mount", "--bind", NOTHING, "/usr/sbin/runc")
    for machine, gpus, what, target in ((reference(), None, "no GPU", 2.5), (reference(), "1", "one GPU of two", 3.5),
                                        (partitioned(), "all", "all of 64 partitions", 5)):
        host.set_machine(machine)
        cases = [bundle_case(host, path, "create", config, gpus) for path in runtimes.values()]
        unit, *timings = time_in_turn(host, [Case([NOTHING]), *cases], 400)
        for name, timing in zip(runtimes, timings):
            report(f"{name}: create, {what}", timing.milliseconds / unit.milliseconds, "units",
                   target if name == "shim" else None)
    report("shim: peak memory, 64 partitions", timings[0].peak_megabytes, "MB", 4)
    report("one unit", unit.milliseconds, "ms")
    host.sh("umount /usr/sbin/runc; rm /usr/local/sbin/runc")
    host.set_machine(reference())


def large_tree_and_image(host: Host) -> str:
    """A tree of 200 libraries, and an image whose loader cache has 1,500 entries."""
    tree = rocm.install(host)
    image = rocm.slim_image(host)
    sample = host.path(f"{LIBRARIES}/libdl.so.2").read_bytes()
    for folder, prefix, count in (f"{tree}/lib", "r", 198), (image + LIBRARIES, "i", 1497):
        for number in range(count):
            soname = f"lib{prefix}{number:03x}.so"
            host.write(f"{folder}/{soname}", sample.replace(b"libdl.so.2", soname.encode()))
    host.run("chroot", image, "/bin/ldconfig")
    return image


def for_image(config: dict[str, Any], image: str) -> dict[str, Any]:
    return config | {"root": {"path": image}, "hooks": {}, "process": config["process"] | {"args": ["/bin/true"]},
                     "mounts": [mount for mount in config["mounts"] if mount["type"] != "bind"],
                     "linux": config["linux"] | {"cgroupsPath": "/bench"}}


def fresh_root(host: Host, image: str) -> Case:
    """An engine gives every container a fresh root, so what the hook writes there is written each time."""
    host.sh(f"cp -a {image}/etc {image}.etc")
    return Case(["/bin/sh", "-c", f"cd {image}; rm -rf etc opt usr/share bin/rocminfo; cp -a {image}.etc etc"])


def time_run(host: Host, config: dict[str, Any], what: str, image: str, target: float) -> None:
    config = for_image(config, image)
    # Each run follows the same step, so that neither pays for what the kernel still clears away after the other.
    fresh = fresh_root(host, image)
    plain, _, ours, _ = time_in_turn(host, [bundle_case(host, "/usr/sbin/runc", "run", config, None), fresh,
                                            bundle_case(host, SHIM, "run", config, "1"), fresh], 200)
    report(f"runc run with {what}: longer by", 100 * (ours.milliseconds / plain.milliseconds - 1), "%", target)
    report("  runc run without", plain.milliseconds, "ms")


def time_search(host: Host, config: dict[str, Any]) -> None:
    """The hook alone is timed, since a whole run varies by more than the target."""
    images_by_shape = {"slim": rocm.slim_image(host, "few")}
    for shape, packages in ("200 packages", 200), ("1,000 packages", 1000), ("one folder", 0):
        images_by_shape[shape] = rocm.slim_image(host, f"many-{packages}")
        site = host.path(f"{images_by_shape[shape]}/usr/local/lib/python3.12/site-packages")
        for number in range(100_000):
            folder = site / f"package{number % packages}" if packages else site
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"module{number}.py").touch()
    times: dict[str, list[float]] = {shape: [] for shape in images_by_shape}
    for _ in range(100):
        for shape, image in images_by_shape.items():
            times[shape].append(time_hook(host, for_image(config, image))[0])
    unit = unit_milliseconds(host)
    slim = statistics.median(times.pop("slim"))
    for shape, each in times.items():
        report(f"100,000 files in site-packages, in {shape}: longer by",
               (statistics.median(each) - slim) / unit, "units", 2)


def time_hook(host: Host, config: dict[str, Any]) -> tuple[float, float]:
    """Milliseconds and peak megabytes of one real start's hook."""
    config = bundles.add_hook(config | {"annotations": {"rocport.gpus": "all"}})
    config["hooks"]["prestart"][0] |= {
        "path": "/bin/sh", "args": ["sh", "-c", f"/lab/tests/stopwatch 1 :: - - {HOOK} prestart >/tmp/hook"]}
    bundles.run(host, config, "none")
    milliseconds, kibibytes = host.path("/tmp/hook").read_text().split()
    return float(milliseconds), int(kibibytes) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path,
                        help="a statically linked runtime wrapper, such as amd-container-runtime")
    other = parser.parse_args().against
    with Host() as host:
        runtimes = {"shim": SHIM}
        if other:
            runtimes[other.name] = f"/lab/{other.name}"
            host.write(runtimes[other.name], other.read_bytes(), 0o755)
        config = spec_from_docker(host)
        time_create(host, config, runtimes)
        time_run(host, config, "one GPU", images.busybox(host), 15)
        image = large_tree_and_image(host)
        time_run(host, config, "one GPU and host ROCm", image, 20)
        report("hook: peak memory, with host ROCm", time_hook(host, bundles.spec(image, "true"))[1], "MB", 4)
        time_search(host, config)


if __name__ == "__main__":
    main()
