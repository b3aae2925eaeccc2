"""A container's whole life of create, start and delete, beside runc with the same nodes already in its spec."""

import argparse
import copy
import statistics

from bench.harness import Case, report, time_in_turn
from bench.specs import asking_for, bundle_case, for_image, spec_from_docker
from lab import bundles, hip
from lab.bundles import Spec
from lab.engines import SHIM
from lab.host import Host
from lab.machine import partitioned, reference

RUNC = "/usr/sbin/runc"
ROOT = "/lab/layers/root"
SHOW = "ls /dev/kfd /dev/dri/renderD*; cat /dev/rocport/report >&2"


def life(host: Host, runtime: str, config: Spec) -> Case:
    return bundle_case(host, config, f"{runtime} create --bundle {{bundle}} {{id}} ; {runtime} start {{id}} ; wait ; "
                                     f"{runtime} delete {{id}}")


def fresh_root(image: str) -> Case:
    """An engine gives every container a new overlay, so what the hook writes there is written each time."""
    return Case(["/bin/sh", "-ec", "mkdir -p /lab/layers; cd /lab/layers; ! mountpoint -q root || umount root; "
                                   "rm -rf upper work; mkdir -p upper work root; "
                                   f"mount -t overlay lab -o lowerdir={image},upperdir=upper,workdir=work root"])


def granted_nodes(host: Host, config: Spec, lends: bool) -> list[str]:
    """What rocport gives that container, as the container sees it."""
    result = bundles.run(host, config | {"process": config["process"] | {"args": ["sh", "-c", SHOW]}})
    if ("ROCm: the host's" in result.stderr) != lends:
        raise RuntimeError(f"this is not the start that was to be timed:\n{result.stderr}")
    return result.stdout.split()


def time_life(host: Host, config: Spec, image: str, what: str, gpus: str, lends: bool, target: float,
              options: argparse.Namespace) -> None:
    # Each life follows the same step, so that none pays for what the kernel still clears away after another.
    fresh = fresh_root(image)
    host.run(*fresh.command)
    asking = asking_for(config, gpus)
    with_nodes = bundles.add_nodes(copy.deepcopy(config), host, *granted_nodes(host, asking, lends),
                                   access=options.access)
    cases = [fresh, life(host, RUNC, config), fresh, life(host, RUNC, with_nodes), fresh, life(host, SHIM, asking)]
    runs = [[timing.milliseconds for timing in time_in_turn(host, cases, options.lives)[1::2]]
            for _ in range(options.runs)]
    points = sorted(100 * (ours - floor) / plain for plain, floor, ours in runs)
    report(f"{what}: rocport over the floor", statistics.median(points), "points", target)
    print("  each run:", *(f"{each:.1f}" for each in points))
    report("  the floor over a plain life", 100 * statistics.median(floor / plain - 1 for plain, floor, _ in runs), "%")
    report("  a plain life", statistics.median(plain for plain, *_ in runs), "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--lives", type=int, default=100, help="of each kind, in one run")
    parser.add_argument("--access", choices=["rw", "rwm"], default="rw",
                        help="of the floor's device rules: as rocport writes them, or as Docker's --device does")
    parser.add_argument("--tree", choices=hip.TREES, default=hip.TREES[0])
    options = parser.parse_args()
    with Host(binds={"/lab/rocm": hip.rocm_tree(options.tree)}) as host:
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
