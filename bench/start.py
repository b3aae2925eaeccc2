"""The time and memory of the shim and the hook alone. `--against PATH` also times another runtime wrapper."""

import argparse
import shutil
import statistics
from pathlib import Path
from typing import Any

from bench.harness import NOTHING, Case, report, time_in_turn, unit_milliseconds
from bench.specs import asking_for, bundle_case, for_image, spec_from_docker
from lab import bundles, rocm
from lab.engines import HOOK, SHIM
from lab.host import LIBRARIES, Host
from lab.machine import partitioned, reference


def time_create(host: Host, config: dict[str, Any], runtimes: dict[str, str]) -> None:
    # Ours finds it here, and AMD's on PATH.
    shutil.copy(host.path(NOTHING), host.path("/usr/local/sbin/runc"))
    host.run("mount", "--bind", NOTHING, "/usr/sbin/runc")
    for machine, gpus, what, target in ((reference(), None, "no GPU", 2.5), (reference(), "1", "one GPU of two", 3.5),
                                        (partitioned(), "all", "all of 64 partitions", 5)):
        host.set_machine(machine)
        cases = [bundle_case(host, asking_for(config, gpus), f"{path} create --bundle {{bundle}} {{id}}")
                 for path in runtimes.values()]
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
        image = large_tree_and_image(host)
        report("hook: peak memory, with host ROCm", time_hook(host, bundles.spec(image, "true"))[1], "MB", 4)
        time_search(host, config)


if __name__ == "__main__":
    main()
