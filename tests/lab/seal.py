"""Keeps a kubelet or systemd in a test host away from the kernel settings that it shares with the machine."""

import os

from lab.host import Host

# What a kubelet sets when it starts. It reads each first, and writes only if the value differs.
KUBELET_SYSCTLS = {"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1,
                   "kernel/keys/root_maxkeys": 1000000, "kernel/keys/root_maxbytes": 25000000}


def seal(host: Host) -> None:
    """Afterwards only the host's own network settings can be written, which CNI needs."""
    host.sh("""mount --bind /proc/sys /proc/sys; mount --make-private /proc/sys
               mount --bind /proc/sys/net /proc/sys/net; mount -o remount,bind,ro /proc/sys
               mount -o remount,bind,ro /lab/real-sys
               ln -s null /dev/kmsg
               # A user namespace may mount proc only beside one with nothing over it. No path leads to this one.
               mkdir -p /lab/hidden/proc; mount -t proc proc /lab/hidden/proc; mount -t tmpfs -o ro lab /lab/hidden""")
    for name, value in KUBELET_SYSCTLS.items():
        host.write(f"/lab/sysctl/{name}", f"{value}\n")
    host.sh("\n".join(f"mount --bind /lab/sysctl/{name} /proc/sys/{name}" for name in KUBELET_SYSCTLS))


def leaks(host: Host) -> list[str]:
    """The paths by which a program in the host could change the machine. It writes to none of them."""
    proc = host.path("/proc").stat().st_dev
    found = [f"/proc/sys/{name}" for name in KUBELET_SYSCTLS if host.path(f"/proc/sys/{name}").stat().st_dev == proc]
    found += [folder for folder in ("/proc/sys/kernel", "/proc/sys/vm", "/proc/sys/fs", "/lab/real-sys")
              if not os.statvfs(host.path(folder)).f_flag & os.ST_RDONLY]
    kmsg = host.path("/dev/kmsg")
    found += [] if kmsg.is_symlink() and os.readlink(kmsg) == "null" else ["/dev/kmsg"]
    # A cgroup v1 hierarchy, such as the one for memory, is the machine's in every namespace.
    return found + [line.split()[4] for line in host.path("/proc/1/mountinfo").read_text().splitlines()
                    if " - cgroup " in line]


def require_seal(host: Host) -> None:
    if found := leaks(host):
        raise RuntimeError(f"the test host is not sealed at {', '.join(found)}")
