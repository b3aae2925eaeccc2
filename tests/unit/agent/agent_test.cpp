#include <regex>

#include "agent/labels/labels.hpp"
#include "agent/labels/product.hpp"
#include "agent/metrics/memory_use.hpp"
#include "agent/tenants.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/property.hpp"

namespace rocport::agent {
namespace {

bool is_label_name(const std::string& text) {
  static const std::regex form("[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?");
  return std::regex_match(text, form);
}

Tenant pod_tenant(const std::string& uid, const std::string& container, const std::string& gpu = "gpu") {
  return {{{"default", "pod", uid, container}, gpu, Portion::memory(1)}};
}

}  // namespace

TEST_CASE("labels are valid and ours whatever the hardware calls itself") {
  check_property("any names", [](const std::string& first, const std::string& second, const std::string& version) {
    std::vector<Gpu> gpus = {
        {.pci_address = "a",
         .card = a_card({.compute_partition = version, .memory_partition = first, .model = first + first + first})},
        {.pci_address = "b", .card = a_card({.model = second})}};
    if (*rc::gen::arbitrary<bool>()) gpus[1] = gpus[0];
    const NodeFacts facts{.cards = {{"a", {}}, {"b", {}}},
                          .driver_version = version,
                          .rocm = {{"/opt/rocm", *rc::gen::arbitrary<Version>(), true}}};
    for (const auto& [key, value] : node_labels(gpus, facts)) {
      RC_ASSERT(is_own_label(key));
      RC_ASSERT(is_label_name(key.substr(key.find('/') + 1)));
      RC_ASSERT(value.empty() || is_label_name(value));
    }
  });
}

TEST_CASE("a label value keeps AMD's spelling where that is valid") {
  CHECK(label_value("AMD Instinct MI300X OAM") == "AMD_Instinct_MI300X_OAM");
  CHECK(label_value("AMD Radeon (TM) Pro W6800") == "AMD_Radeon_TM_Pro_W6800");
  CHECK(label_value("Radeon RX 6800/6800 XT ") == "Radeon_RX_6800_6800_XT");
  CHECK(label_value(std::string(63, 'a')) == std::string(63, 'a'));
  CHECK(label_value(std::string(63, 'a') + "b") != label_value(std::string(63, 'a') + "c"));
}

TEST_CASE("keys of other programs are not ours") {
  for (const char* key : {"amd.com/gpu", "amd.com/gpu.present", "amd.com/gpu.vram-tier", "example.amd.com/gpu.vram",
                          "feature.node.kubernetes.io/amd-gpu", "amd.com/gpu."}) {
    CHECK_FALSE(is_own_label(key));
  }
}

TEST_CASE("a gfx target tells the family, or nothing") {
  CHECK(family_of_target("gfx90a") == "AI");
  CHECK(family_of_target("gfx90c") == "RV");
  CHECK(family_of_target("gfx1103") == "GC_11_0_1");
  CHECK(family_of_target("gfx1201") == "GC_12_0_0");
  CHECK(family_of_target("gfx1036").empty());
  CHECK(family_of_target("").empty());
}

TEST_CASE("the users of a claim have its share between them") {
  const Holder one{"n", "one", "1", "main"};
  const Holder two{"n", "two", "2", "main"};
  NodeState state{.claims = {{"common", "gpu", 0, Portion::memory(4), false, {one, two}}}};
  const auto overruns = [&](std::uint64_t first_gib, std::uint64_t second_gib) {
    state.tenants = tenants_of({}, state.claims, {});
    REQUIRE(state.tenants.size() == 2);
    state.tenants[0].used_bytes = first_gib << kGibShift;
    state.tenants[1].used_bytes = second_gib << kGibShift;
    judge_joint_use(state);
    return fmt::format("{:d}{:d}", state.tenants[0].overruns(), state.tenants[1].overruns());
  };
  CHECK(overruns(4, 0) == "00");
  CHECK(overruns(3, 1) == "00");
  CHECK(overruns(3, 2) == "10");
  CHECK(overruns(3, 3) == "11");
  CHECK(overruns(0, 5) == "01");
  SECTION("and a second share adds to it") {
    state.claims.push_back({"own", "gpu", 0, Portion::memory(2), false, {one}});
    CHECK(overruns(6, 0) == "00");
    CHECK(overruns(2, 4) == "00");
    CHECK(overruns(5, 2) == "10");
    CHECK(overruns(0, 5) == "01");
  }
  SECTION("but a container that may have more is never above it, nor puts another there") {
    const bool admin = GENERATE(false, true);
    state.claims.push_back({"more", "gpu", 0, admin ? std::optional(Portion::memory(1)) : std::nullopt, admin, {one}});
    CHECK(overruns(99, 4) == "00");
  }
}

TEST_CASE("memory goes to one certain tenant or to none") {
  std::vector<Tenant> tenants = {pod_tenant("1-a", "main"),
                                 pod_tenant("1-a", "side"),
                                 pod_tenant("2-b", "main"),
                                 pod_tenant("", "main", "other"),
                                 {{{.container = "abc"}, "gpu"}}};
  const auto place_of = [&](const char* gpu, const char* cgroups, const char* mounts = "") {
    const Tenant* tenant = tenant_of(tenants, gpu, {cgroups, mounts});
    return tenant != nullptr ? tenant - tenants.data() : -1;
  };
  CHECK(place_of("gpu", "0::/kubepods/pod1-a/x\n", "pods/1-a/containers/side/0\n") == 1);
  CHECK(place_of("gpu", "0::/kubepods/pod1-a/x\n") == -1);
  CHECK(place_of("gpu", "0::/../kubepods-pod2_b.slice/x\n") == 2);
  CHECK(place_of("gpu", "0::/kubepods/pod3-c/x\n", "pods/2-b/containers/main/0\n") == -1);
  CHECK(place_of("other", "0::/kubepods/pod3-c/x\n") == 3);
  CHECK(place_of("other", "0::/user.slice\n") == -1);
  CHECK(place_of("gpu", "0::/system.slice/docker-abc.scope\n") == 4);
  CHECK(place_of("gpu", "0::/docker/abc\n") == 4);
  CHECK(place_of("gpu", "0::/docker/abcd\n") == -1);
  CHECK(place_of("gpu", "") == -1);
}

}  // namespace rocport::agent
