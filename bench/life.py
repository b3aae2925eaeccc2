"""A container's whole life of create, start and delete, beside runc with the same nodes already in its spec."""

import argparse
import copy
import shutil
import statistics
import tempfile
from pathlib import Path

from bench.harness import Case, report, time_in_turn
from bench.specs import asking_for, bundle_case, for_image, spec_from_docker
from lab import bundles, hip
from lab.bundles import Spec
from lab.host import BUILD, Host
from lab.machine import partitioned, reference

RUNC = "/usr/sbin/runc"
INSTALLED = "/lab/installed"
ROOT = "/lab/layers/root"
SHOW = "ls /dev/kfd /dev/dri/renderD*; cat /dev/rocport/report >&2"


def life(host: Host, fresh: list[str], runtime: str, config: Spec) -> Case:
    case = bundle_case(host, config, f"{runtime} create --bundle {{bundle}} {{id}} ; {runtime} start {{id}} ; wait ; "
                                     f"{runtime} delete {{id}}")
    return Case([*fresh, ";", "clock", ";", *case.command], case.fresh)


def fresh_root(image: str) -> list[str]:
    """An engine gives every container a new overlay, so what the hook writes there is written each time."""
    return ["/bin/sh", "-ec", "mkdir -p /lab/layers; cd /lab/layers; ! mountpoint -q root || umount root; "
                              "rm -rf upper work; mkdir -p upper work root; "
                              f"mount -t overlay lab -o lowerdir={image},upperdir=upper,workdir=work root"]


def install(folder: Path) -> Path:
    """Copies, as a package makes them. The kernel maps a file that the linker has just written more slowly."""
    for program in "bin/rocport-runtime", "bin/rocport-hook", "tests/idle-shim", "tests/nothing":
        shutil.copy(BUILD / program, folder)
    return folder


def granted_nodes(host: Host, config: Spec, lends: bool) -> list[str]:
    """What rocport gives that container, as the container sees it."""
    result = bundles.run(host, config | {"process": config["process"] | {"args": ["sh", "-c", SHOW]}})
    if ("ROCm: the host's" in result.stderr) != lends:
        raise RuntimeError(f"this is not the start that was to be timed:\n{result.stderr}")
    return result.stdout.split()


def time_life(host: Host, config: Spec, image: str, what: str, gpus: str, lends: bool, target: float,
              options: argparse.Namespace) -> None:
    fresh = fresh_root(image)
    host.run(*fresh)
    asking = asking_for(config, gpus)
    with_nodes = bundles.add_nodes(copy.deepcopy(config), host, *granted_nodes(host, asking, lends),
                                   access=options.access)
    with_idle_hook = with_nodes | {"hooks": {"createRuntime": [{"path": f"{INSTALLED}/nothing"}]}}
    cases = [life(host, fresh, RUNC, config), life(host, fresh, RUNC, with_nodes),
             life(host, fresh, f"{INSTALLED}/idle-shim", with_idle_hook),
             life(host, fresh, f"{INSTALLED}/rocport-runtime", asking)]
    runs = [[timing.milliseconds for timing in time_in_turn(host, cases, options.lives)] for _ in range(options.runs)]
    points = sorted(100 * (ours - floor) / plain for plain, floor, _, ours in runs)
    report(f"{what}: rocport over the floor", statistics.median(points), "points", target)
    print("  each run:", *(f"{each:.1f}" for each in points))
    report("  a shim and a hook that do nothing, over the floor",
           100 * statistics.median((idle - floor) / plain for plain, floor, idle, _ in runs), "points")
    report("  the floor over a plain life",
           100 * statistics.median(floor / plain - 1 for plain, floor, *_ in runs), "%")
    report("  a plain life", statistics.median(plain for plain, *_ in runs), "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--lives", type=int, default=100, help="of each kind, in one run")
    parser.add_argument("--access", choices=["rw", "rwm"], default="rw",
                        help="of the floor's device rules: as rocport writes them, or as Docker's --device does")
    parser.add_argument("--tree", choices=hip.TREES, default=hip.TREES[0])
    options = parser.parse_args()
    with (tempfile.TemporaryDirectory(dir=BUILD) as folder,
          Host(binds={"/lab/rocm": hip.rocm_tree(options.tree), INSTALLED: install(Path(folder))}) as host):
        image = hip.plain_image(host)
        config = for_image(spec_from_docker(host), ROOT)
        time_life(host, config, image, "one GPU", "1", False, 8, options)
        host.set_machine(partitioned())
        time_life(host, config, image, "64 partitions", "all", False, 15, options)
        host.set_machine(reference())
        host.sh(f"mkdir -p {hip.ROCM}; mount --bind /lab/rocm {hip.ROCM}")
        time_life(host, config, image, "one GPU and a real ROCm tree", "1", True, 12, options)


if __name__ == "__main__":
    main()
