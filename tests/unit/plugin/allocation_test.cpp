#include "plugin/allocation.hpp"

#include "plugin/occupancy.hpp"
#include "tests/unit/plugin/offers.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::plugin {
namespace {

constexpr std::string_view kShareTwo = "[[pool]]\ngpus = '1,2'\nshare = 'memory'\nreserve_gib = 1\n";

TEST_CASE("a GPU is offered whole or by the GiB, and a shared one that vanished is no capacity") {
  std::vector<node::GpuStatus> gpus = healthy_gpus(3);
  CHECK(summaries(offered(gpus, kShareTwo)) == "amd.com/gpu: 1 of 1 healthy; amd.com/gpu-mem: 6 of 6 GiB healthy");
  gpus[0].health.fault = gpus[1].health.fault = Fault::vanished;
  CHECK(summaries(offered(gpus, kShareTwo)) == "amd.com/gpu: 0 of 1 healthy; amd.com/gpu-mem: 3 of 3 GiB healthy");
}

TEST_CASE("unlike partition modes get a resource each, or else the mode that was on offer stays so") {
  std::vector<node::GpuStatus> gpus = healthy_gpus(4);
  for (unsigned at = 0; at < 3; ++at) {
    gpus[at].gpu.pci_address = std::to_string(at);
    gpus[at].gpu.card = a_card({.compute_partition = at == 0 ? "SPX" : "CPX", .memory_partition = "NPS1"});
  }
  CHECK(summaries(offered(gpus, "", Naming::mixed)) ==
        "amd.com/cpx_nps1: 2 of 2 healthy; amd.com/gpu: 1 of 1 healthy; amd.com/spx_nps1: 1 of 1 healthy");
  const node::NodeSnapshot node = node_of(gpus, "");
  CHECK(choose_single_mode(node, "spx_nps1") == "spx_nps1");
  CHECK(choose_single_mode(node, "dpx_nps1") == "cpx_nps1");
  CHECK(choose_single_mode(node_of(gpus, "pool = [{gpus = '1', offer = false}]"), "") == "spx_nps1");
  CHECK(healthy_ids(offer_resources(node, Naming::single, "spx_nps1").at("amd.com/gpu")) == Names{"id-0", "id-3"});
}

TEST_CASE("a GPU that is kept back or changing its mode is in no resource, whatever its pool") {
  std::vector<node::GpuStatus> gpus = healthy_gpus(4);
  gpus[3].gpu.card = a_card({.changing = true});
  CHECK(summaries(offered(gpus, std::string(kShareTwo) + "[[pool]]\ngpus = '0,1'\noffer = false\n")) ==
        "amd.com/gpu-mem: 3 of 3 GiB healthy");
}

TEST_CASE("a pod gets a discrete GPU before an integrated one, and a count that has wrapped occupies nothing") {
  std::vector<node::GpuStatus> gpus = healthy_gpus(2);
  gpus[0].gpu.card = a_card({.unified_memory = true});
  const Resource resource = offered(gpus).at("amd.com/gpu");
  const std::vector<VramUse> uses = {{.pid = 7, .kfd_gpu_id = 1, .bytes = UINT64_MAX}};
  CHECK(prefer_devices(resource, {{"id-0", "id-1"}, {}, 1}, uses).ids == Ids{"id-1"});
  CHECK(allocate_devices(resource, {"id-1"}, Handover::cdi, uses).description == "pci-1");
}

TEST_CASE("whole GPUs are handed over as CDI names or as nodes, unless they cannot be had") {
  std::vector<node::GpuStatus> gpus = healthy_gpus(3);
  gpus[2].health = {Fault::uncorrectable_errors, "it has errors"};
  const Resource resource = offered(gpus).at("amd.com/gpu");
  const auto allocate = [&](const Ids& ids, std::uint64_t held_mib = 0, Handover handover = Handover::cdi) {
    return allocate_devices(resource, ids, handover, {{.pid = 7, .kfd_gpu_id = 0, .bytes = held_mib << 20}});
  };
  CHECK(allocate({"id-1", "id-0"}, 63).cdi_names == Names{"amd.com/gpu=pci-0", "amd.com/gpu=pci-1"});
  CHECK(allocate({"id-1"}, 64, Handover::device_specs).nodes == Names{"/dev/kfd", "/dev/dri/renderD129"});
  CHECK_FAILS(allocate({"id-0"}, 64), "process 7 of the node holds 64 MiB");
  CHECK_FAILS(allocate({"id-2"}), "pci-2 is unhealthy: it has errors");
  CHECK_FAILS(allocate({"id-3"}), "has no device");
  CHECK_FAILS(allocate({"id-0", "id-0"}), "twice");
}

TEST_CASE("a GPU is withheld for an outsider unless a pod has it, and for anyone once it was refused") {
  Resource resource = offered(healthy_gpus(5)).at("amd.com/gpu");
  const Occupancy occupancy{.uses = {{1, 0, kOccupyingBytes},
                                     {1, 1, kOccupyingBytes},
                                     {1, 2, kOccupyingBytes - 1},
                                     {2, 3, kOccupyingBytes},
                                     {2, 4, kOccupyingBytes}},
                            .outsiders = {1},
                            .granted = {"id-1"}};
  resource.withheld = gpus_to_withhold(resource, occupancy, {"id-2", "id-4"});
  Names unhealthy;
  for (const ListedDevice& device : list_devices(resource)) {
    if (!device.healthy) unhealthy.push_back(device.id);
  }
  CHECK(unhealthy == Names{"id-0", "id-4"});
  CHECK(summary_of(resource) == "amd.com/gpu: 3 of 5 healthy");
}

TEST_CASE("a process is outside Kubernetes only if its cgroup is known and has no mark of a pod") {
  for (const char* path : {"0::/", "0::/system.slice/docker-ab.scope", "0::/../../user.slice/podman-12.scope",
                           "0::/machine.slice/libpod-0123456789ab.scope"}) {
    CHECK(is_outside_kubernetes(path));
  }
  for (const char* path : {"", "0::/kubepods.slice/a", "4:devices:/kubepods/besteffort/a\n0::/", "0::/k8s.io/ab",
                           "0::/../../pod0123abcd-0000/ab", "0::/system.slice/crio-ab.scope"}) {
    CHECK(!is_outside_kubernetes(path));
  }
}

TEST_CASE("a share lies on one GPU, and is told its size") {
  const Resource resource = offered(healthy_gpus(3), kShareTwo).at("amd.com/gpu-mem");
  const auto allocate = [&](const Ids& ids) { return allocate_devices(resource, ids, Handover::cdi, {}); };
  const Allocation share = allocate({"pci-2_gib0", "pci-2_gib2"});
  CHECK(share.cdi_names == Names{"amd.com/gpu=pci-2"});
  CHECK(share.variables.at("ROCPORT_GPU_MEM_SHARE_GIB") == "2");
  CHECK(share.variables.at("ROCPORT_GPU_MEM_TOTAL_GIB") == "4");
  CHECK_FAILS(allocate({"pci-1_gib0", "pci-2_gib0"}), "1 on pci-1 and 1 on pci-2");
  CHECK_FAILS(allocate({"pci-1_gib3"}), "has no device");
}

}  // namespace
}  // namespace rocport::plugin
