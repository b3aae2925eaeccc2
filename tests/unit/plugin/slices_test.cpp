#include <algorithm>

#include "plugin/allocation.hpp"
#include "plugin/occupancy.hpp"
#include "tests/unit/plugin/offers.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::plugin {
namespace {

// Admits containers as the kubelet does, and tells the GPUs of each as digits.
class Admitter {
 public:
  explicit Admitter(const Resources& resources) : resource_(resources.begin()->second), free_(healthy_ids(resource_)) {}

  std::string admit(std::int64_t size, const Names& reused = {}, const std::vector<VramUse>& uses = {}) {
    const PreferenceRequest request{{free_.begin(), free_.end()}, {reused.begin(), reused.end()}, size};
    const Ids ids = prefer_devices(resource_, request, uses).ids;
    if (ids.empty()) return "none";
    std::string gpus;
    for (const std::string& name : allocate_devices(resource_, ids, Handover::cdi, uses).cdi_names) gpus += name.back();
    for (const std::string& id : Names(ids.begin(), ids.end())) std::erase(free_, id);
    return gpus;
  }

  std::string admit_singly(unsigned count) {
    std::string gpus;
    while (count-- != 0) gpus += admit(1);
    return gpus;
  }

 private:
  Resource resource_;
  Names free_;
};

TEST_CASE("a sliced GPU is listed once for each replica, under the name that it has whole") {
  std::vector<node::GpuStatus> gpus = healthy_gpus(2);
  for (node::GpuStatus& each : gpus) {
    each.gpu.card = a_card({.numa_node = 1, .compute_partition = "CPX", .memory_partition = "NPS1"});
  }
  CHECK(list_devices(offered(gpus, sliced("1", 2), Naming::mixed).at("amd.com/cpx_nps1")) ==
        std::vector<ListedDevice>{{"id-0"}, {"pci-1_slice0of2"}, {"pci-1_slice1of2"}});
  CHECK(list_devices(offered(gpus).at("amd.com/gpu")).front().numa_node == 1U);
  gpus[1].health.fault = Fault::vanished;
  CHECK(summaries(offered(gpus, sliced("1", 2))) == "amd.com/gpu: 1 of 3 healthy");
}

TEST_CASE("more slices than the kubelet can list are refused") {
  CHECK(summaries(offered(healthy_gpus(256), sliced("all", 256))) == "amd.com/gpu: 65536 of 65536 healthy");
  CHECK_FAILS(offered(healthy_gpus(257), sliced("all", 256)), "65792 devices, and the kubelet can list 65536");
}

TEST_CASE("containers go to the GPU of which the smallest part is taken") {
  CHECK(Admitter(offered(healthy_gpus(3), sliced("all", 2))).admit_singly(6) == "012012");
  CHECK(Admitter(offered(healthy_gpus(2), sliced("0", 2) + sliced("1", 6))).admit_singly(4) == "0111");
  CHECK(Admitter(offered(healthy_gpus(3), sliced("1,2", 2))).admit_singly(5) == "12012");
}

TEST_CASE("a container that asks for several gets different GPUs, the least used and then the best connected") {
  std::vector<node::GpuStatus> gpus = healthy_gpus(4);
  for (unsigned n = 0; n < 4; ++n) {
    gpus[n].gpu.pci_address = std::to_string(n);
    gpus[n].gpu.card = a_card({.numa_node = n % 2});
  }
  Admitter node(offered(gpus, sliced("all", 3)));
  CHECK(node.admit(2) == "02");
  CHECK(node.admit(3) == "013");
  CHECK(node.admit(2, {"pci-0_slice2of3"}) == "02");
  CHECK(node.admit(4) == "none");
  CHECK(node.admit(2, {"pci-1_slice1of3", "pci-1_slice2of3"}) == "none");
  CHECK(node.admit(1, {"pci-1_slice0of3"}) == "1");
}

TEST_CASE("slices are checked, and a container is told of them") {
  const Resource resource = offered(healthy_gpus(3), sliced("1", 4) + sliced("2", 2)).at("amd.com/gpu");
  const auto variables = [&](const Ids& ids) { return allocate_devices(resource, ids, Handover::cdi, {}).variables; };
  CHECK(variables({"id-0"}).empty());
  CHECK(variables({"pci-1_slice3of4"}).at("ROCPORT_GPU_REPLICAS") == "4");
  CHECK(variables({"pci-2_slice0of2", "id-0", "pci-1_slice3of4"}).at("ROCPORT_GPU_REPLICAS") == "1,4,2");
  CHECK_FAILS(variables({"id-0", "pci-1_slice0of4", "pci-1_slice1of4"}), "3 different GPUs, but 2 of them are slices");
  for (const char* id : {"id-1", "pci-0_slice0of1", "pci-1_slice0of2", "pci-1_slice4of4", "pci-1_gib0"}) {
    CHECK_FAILS(variables({id}), "has no device");
  }
}

TEST_CASE("memory in use counts against a whole GPU, but not against a sliced one") {
  const Resources resources = offered(healthy_gpus(2), sliced("1", 3));
  const std::vector<VramUse> uses = {{7, 0, kOccupyingBytes}, {7, 1, kOccupyingBytes}};
  Admitter node(resources);
  for (int pod = 0; pod < 3; ++pod) CHECK(node.admit(1, {}, uses) == "1");
  const auto withheld = gpus_to_withhold(resources.at("amd.com/gpu"), {.uses = uses, .outsiders = {7}}, {});
  CHECK((withheld.size() == 1 && withheld.contains("id-0")));
}

}  // namespace
}  // namespace rocport::plugin
