"""`rocport doctor` on hosts whose driver gives no GPU. The causes are staged in files; no kernel refuses anything."""

import os

import pytest

from lab.doctor import said
from lab.machine import Card, Machine, no_driver

KERNEL = os.uname().release
MODULES = f"/lib/modules/{KERNEL}"
CARD = "0000:3d:00.0"
SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
DKMS = {f"{MODULES}/modules.dep": "updates/dkms/amdgpu.ko.zst: updates/dkms/amdttm.ko.zst\n"}
LOADED = {"/sys/module/amdgpu/initstate": "live\n"}


def log(*messages):
    return {"/dev/kmsg": "".join(f"3,{n},{n}000,-;{text}\n SUBSYSTEM=pci\n" for n, text in enumerate(messages))}


def failed_probe(error, *messages):
    return LOADED | log(*(f"amdgpu {CARD}: {text}" for text in [
        *messages, "amdgpu: Fatal error during GPU init", f"probe with driver amdgpu failed with error {error}"]))


NO_FIRMWARE = failed_probe(-19, "Direct firmware load for amdgpu/aldebaran_sos.bin failed with error -2")


@pytest.fixture
def host(new_host):
    """One card with no driver, and nothing in the way of `modprobe amdgpu`."""
    host = new_host(machine=Machine([Card(CARD, driver="")], has_kfd=False))
    stage(host, {"/tmp/cmdline": "ro quiet\n", "/lib/firmware/amdgpu/navi10_sos.bin": "",
                 f"{MODULES}/modules.dep": "kernel/drivers/gpu/drm/amd/amdgpu/amdgpu.ko.xz: kernel/drm.ko.xz\n",
                 f"{MODULES}/modules.alias": "alias pci:v00001002d*sv*sd*bc03sc80i00* amdgpu\n", **log("Linux")})
    host.run("mount", "--bind", "/tmp/cmdline", "/proc/cmdline")
    return host


def stage(host, files):
    for path, text in files.items():
        host.write(path, text)


CAUSES = {
    "not loaded": ({}, "the amdgpu driver is not loaded -> run `modprobe amdgpu`;"),
    "blacklist": ({"/etc/modprobe.d/x.conf": "# amdgpu\nblacklist amdgpu\n"},
                  "blacklisted: /etc/modprobe.d/x.conf, line 2, has 'blacklist amdgpu' -> remove that line"),
    "install": ({"/usr/lib/modprobe.d/x.conf": "install amdgpu /bin/false\n"}, "has 'install amdgpu /bin/false'"),
    "hidden blacklist": ({"/usr/lib/modprobe.d/x.conf": "blacklist amdgpu\n", "/run/modprobe.d/x.conf": "",
                          "/etc/modprobe.d/x.conf.bak": "blacklist amdgpu\n"}, "driver is not loaded"),
    "command line": ({"/tmp/cmdline": "ro modprobe.blacklist=nouveau,amdgpu\n"}, "off the kernel's command line"),
    "dkms": ({f"{MODULES}/modules.dep": "", "/var/lib/dkms/amdgpu/6.10.5/source": ""}, f"dkms autoinstall -k {KERNEL}"),
    "ubuntu": ({f"{MODULES}/modules.dep": "kernel/drm.ko:\n", "/usr/lib/os-release": "ID=ubuntu\n"},
               f"lists no such module -> install linux-modules-extra-{KERNEL}"),
    "secure boot": (DKMS | {SECURE_BOOT: "\6\0\0\0\1"} | log("Loading of module with unavailable key is rejected"),
                    "Secure Boot refuses amdgpu"),
    "secure boot off": (DKMS | {SECURE_BOOT: "\6\0\0\0\0"}, "driver is not loaded"),
    "lockdown": (DKMS | {"/sys/kernel/security/lockdown": "none [integrity] confidentiality\n"}, "mokutil --import"),
    "sig_enforce": (DKMS | {"/sys/module/module/parameters/sig_enforce": "Y\n"}, "mokutil --import"),
    "firmware": (NO_FIRMWARE, "could not load 'amdgpu/aldebaran_sos.bin' -> install or upgrade linux-firmware"),
    "initramfs": (NO_FIRMWARE | {"/lib/firmware/amdgpu/aldebaran_sos.bin.zst": ""}, "has that file, so rebuild"),
    "too new": (failed_probe(-22, "amdgpu: Failed to add psp ip block(MP0_HWIP:0xe0003)"), "(1002:740f) is too new"),
    "no alias": ({f"{MODULES}/modules.alias": "alias pci:v00001002d0000738Csv*sd*bc*sc*i* amdgpu\n"},
                 "modules.alias does not give it to amdgpu -> boot a newer kernel"),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_one_cause_of_a_missing_driver_is_named_with_its_remedy(host, cause):
    files, part = CAUSES[cause]
    stage(host, files)
    (finding,) = said(host, "driver", "ok", "note", "warning", "problem").splitlines()
    assert part in finding and finding == said(host, "driver", "problem")


def test_no_card_is_not_blamed_on_the_driver(host):
    host.set_machine(no_driver())
    assert said(host, "driver", "problem").startswith("there is no AMD GPU on the PCI bus ->")


def test_what_gave_a_card_to_vfio_is_named(host):
    host.set_machine(Machine([Card(CARD, driver="vfio-pci")], has_kfd=False))
    host.write("/etc/modprobe.d/vfio.conf", "options vfio-pci ids=1002:740F,1002:ab28\n")
    note = said(host, "driver", "note", "problem")
    assert "vfio-pci holds it" in note and "vfio.conf, line 1" in note and f"`rocport vfio unbind {CARD}`" in note


def test_a_failed_card_beside_a_working_one_is_explained(host):
    host.set_machine(Machine([Card(CARD, driver=""), Card("0000:da:00.0")]))
    stage(host, NO_FIRMWARE)
    assert "pci-0000-3d-00.0 is not offered: firmware was missing" in said(host, "driver", "warning")
    assert "offer 1 device" in said(host, "driver", "ok")


def test_a_missing_node_is_not_blamed_on_the_module(host):
    host.set_machine(Machine([Card(CARD)]))
    host.path("/dev/kfd").unlink()
    assert said(host, "driver", "problem").startswith("KFD is running, but /dev/kfd does not exist ->")


def test_the_log_stays_text_and_may_be_unreadable(host):
    stage(host, LOADED | {"/dev/kmsg": f"\x1b[2Jamdgpu: probe of {CARD} failed with error -110\n"})
    text = host.run("rocport", "doctor", check=False).stdout
    assert r"the log has '\x1b[2Jamdgpu: probe of" in text and "\x1b" not in text
    host.path("/dev/kmsg").chmod(0o600)
    assert "can read only as root" in said(host, "driver", "problem", user=["runuser", "-u", "nobody", "--"])
    for stand_in in "mkfifo /dev/kmsg", "ln -s null /dev/kmsg", "mkdir /dev/kmsg":
        host.sh(f"rm /dev/kmsg; {stand_in}")
        assert "is not bound to it" in said(host, "driver", "problem")


@pytest.mark.parametrize("when, locked", [("1+", True), ("1..2", False)], ids=["lasting", "during a reset"])
def test_a_locked_kfd_is_a_problem_although_sysfs_looks_normal(host, when, locked):
    host.set_machine(Machine([Card(CARD)]))
    refusing = ["strace", "-f", "-o/dev/null", "-P/dev/kfd", f"--inject=openat:error=EINVAL:when={when}"]
    (finding,) = said(host, "driver", "ok", "problem", user=refusing).splitlines()
    assert ("has locked /dev/kfd" in finding and "modprobe -r amdgpu" in finding) if locked else "offer 1" in finding
