"""libvirt's own verdict on the XML that `rocport vfio` prints. It needs Debian 12's guest tree, but boots nothing."""

from xml.etree import ElementTree

import pytest

from lab.pci_bus import GPU, reference_bus

DOMAIN = """<domain type='test'><name>gpu</name><memory unit='GiB'>1</memory><os><type>hvm</type></os>
<devices>{}</devices></domain>"""
FILE = "/run/domain.xml"
CHECKS = {"schema": ["virt-xml-validate", FILE, "domain"],
          "parser": ["virsh", "-q", "-c", "test:///default", f"define --validate {FILE}; dumpxml gpu"]}


@pytest.fixture
def bus(new_host):
    return reference_bus(new_host("guest12"))


def printed_devices(bus):
    text = bus.done("bind", "--persist", GPU)
    return text[text.index("<hostdev"):]


@pytest.mark.parametrize("check", CHECKS)
def test_libvirt_accepts_our_devices_and_not_a_misspelling(bus, check):
    devices = printed_devices(bus)
    bus.host.write(FILE, DOMAIN.format(devices))
    bus.host.run(*CHECKS[check])
    bus.host.write(FILE, DOMAIN.format(devices.replace("managed=", "manage=")))
    refused = bus.host.run(*CHECKS[check], check=False)
    assert refused.returncode != 0 and "to validate" in refused.stderr


def test_libvirt_reads_each_functions_address_and_leaves_its_driver_alone(bus):
    bus.host.write(FILE, DOMAIN.format(printed_devices(bus)))
    domain = ElementTree.fromstring(bus.host.run(*CHECKS["parser"]).stdout)
    assert [each.attrib for each in domain.findall("devices/hostdev[@managed='no']/source/address")] == [
        {"domain": "0x0000", "bus": "0x3d", "slot": "0x00", "function": function} for function in ("0x0", "0x1")]
