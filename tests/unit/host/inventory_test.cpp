#include "core/host/inventory.hpp"

#include <fmt/core.h>

#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

// A sysfs and a /dev, with plain files for nodes.
class ScratchMachine {
 public:
  ScratchMachine() { folder_.write("dev/kfd", ""); }

  void add_gpu(unsigned location, unsigned render_minor, bool with_node = true) {
    folder_.write(fmt::format("sys/devices/virtual/kfd/kfd/topology/nodes/{}/properties", kfd_nodes_++),
                  fmt::format("simd_count 416\nlocation_id {}\ndrm_render_minor {}\n", location, render_minor));
    if (with_node) folder_.write(fmt::format("dev/dri/renderD{}", render_minor), "");
  }

  void bind_to_amdgpu(const std::string& address) {
    folder_.write("sys/bus/pci/devices/" + address + "/uevent", "DRIVER=amdgpu\n");
  }

  Inventory inventory() const {
    return read_inventory({.sys = folder_.path("sys"), .dev = folder_.path("dev"), .run = folder_.path("run")},
                          Detail::render_nodes);
  }

  // Each as its index, name and render minor.
  std::string gpus() const {
    std::vector<std::string> found;
    for (const Gpu& gpu : inventory().gpus) {
      found.push_back(fmt::format("{} {} {}", gpu.index, gpu.name, gpu.render_minor));
    }
    return join(found, ", ");
  }

 private:
  Scratch folder_;
  unsigned kfd_nodes_ = 0;
};

TEST_CASE("GPUs are numbered by address, and one with no node keeps its place") {
  ScratchMachine machine;
  CHECK(!machine.inventory().has_driver);
  machine.add_gpu(0xda00, 128);
  machine.add_gpu(0x4000, 129, false);
  machine.add_gpu(0x3d00, 130);
  CHECK(machine.gpus() == "0 pci-0000-3d-00.0 130, 2 pci-0000-da-00.0 128");
  CHECK(contains(machine.inventory().unavailable.at(0).reason, "renderD129 does not exist"));
}

TEST_CASE("a missing GPU keeps its place until someone changes the hardware") {
  const Scratch sys;
  const Place first{"0000:10:00.0", 0, 50};
  const Place half{"0000:10:00.0", 1, 50};
  const Place second{"0000:20:00.0", 0, 100};
  const Place other{"0000:30:00.0", 0, 100};
  const Numbering known = {first, half, second};
  const auto merged = [&](const Numbering& present) { return merge_numbering(known, present, {.sys = sys.path()}); };
  CHECK(merged({second}) == known);
  CHECK(merged({half, second}) == known);
  CHECK(merged({}) == known);
  CHECK(merged({{first.pci_address, 0, 100}, second}).size() == 2);
  CHECK(merged({second, other}) == Numbering{second, other});
  sys.write("bus/pci/devices/0000:10:00.0/uevent", "PCI_ID=1002:740F\n");
  CHECK(merged({second, other}) == Numbering{first, half, second, other});
  sys.write("bus/pci/devices/0000:10:00.0/uevent", "PCI_ID=1002:740F\nDRIVER=vfio-pci\n");
  CHECK(merged({second}) == Numbering{second});
}

TEST_CASE("a numbering that cannot be trusted is as none") {
  const std::string text = "rocport-numbering 1\n0000:10:00.0 0 50\n0000:10:00.0 1 50\n";
  CHECK(numbering_text(parse_numbering(text)) == text);
  for (const std::string& bad : {text + "0000:05:00.0 0 1\n", text + "x\n", "later" + text}) {
    CHECK(parse_numbering(bad).empty());
  }
}

TEST_CASE("the function bits of an address number a partition, unless they name a device of its own") {
  ScratchMachine machine;
  machine.add_gpu(0x0500, 128);
  machine.add_gpu(0x0501, 129);
  CHECK(machine.gpus() == "0 pci-0000-05-00.0-p0 128, 1 pci-0000-05-00.0-p1 129");
  machine.bind_to_amdgpu("0000:05:00.1");
  CHECK(machine.gpus() == "0 pci-0000-05-00.0 128, 1 pci-0000-05-00.1 129");
}

}  // namespace
}  // namespace rocport
