#include "plugin/pool_change.hpp"

#include "plugin/grant_log.hpp"
#include "tests/unit/plugin/offers.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::plugin {
namespace {

using std::chrono::seconds;

const std::string kGpu = "amd.com/gpu";
const std::string kMemory = "amd.com/gpu-mem";
const std::string kShareFirst = "[[pool]]\ngpus = '0'\nshare = 'memory'\n";

struct Outcome {
  Resources resources;
  Waits waits;
};

Outcome held_back(const std::string& settings, const Holds& holds) {
  const node::NodeSnapshot node = node_of(healthy_gpus(2), settings);
  Outcome outcome{offer_resources(node, Naming::single)};
  outcome.waits = hold_back(outcome.resources, node, Naming::single, holds);
  return outcome;
}

HeldId running(const std::string& resource) {
  return {resource, "pod default/web", true};
}

TEST_CASE("a GPU waits for a pod of any other pool, and for none of its own") {
  const std::vector<std::array<std::string, 3>> pools = {{"", kGpu, "id-0"},
                                                         {kShareFirst, kMemory, "pci-0_gib1"},
                                                         {sliced("0", 1), kGpu, "pci-0_slice0of1"},
                                                         {sliced("0", 2), kGpu, "pci-0_slice0of2"},
                                                         {sliced("0", 4), kGpu, "pci-0_slice0of4"}};
  for (const auto& [before, resource, id] : pools) {
    for (const auto& [after, new_resource, new_id] : pools) {
      for (const std::string& known_resource : {resource, std::string()}) {
        const Outcome outcome = held_back(after, {.ids = {{id, running(known_resource)}}});
        CHECK(outcome.waits.holders.size() == (before == after ? 0 : 1));
        CHECK(std::ranges::count(healthy_ids(outcome.resources.at(new_resource)), new_id) == (before == after ? 1 : 0));
        CHECK(std::ranges::count(list_devices(outcome.resources.at(resource)), id, &ListedDevice::id) == 1);
        CHECK(std::ranges::count(healthy_ids(outcome.resources.at(kGpu)), "id-1") == 1);
      }
    }
  }
}

TEST_CASE("another resource name is another pool, but another reserve or a GPU that has gone is not") {
  CHECK(held_back("", {.ids = {{"id-0", running("amd.com/spx_nps1")}}}).waits.holders.at("pci-0") ==
        "pod default/web has it whole, as amd.com/spx_nps1");
  CHECK(held_back(kShareFirst + "reserve_gib = 2", {.ids = {{"pci-0_gib3", running(kMemory)}}}).waits.holders.empty());
  CHECK(held_back("", {.ids = {{"pci-9_gib3", running(kMemory)}, {"id-9", running(kGpu)}}}).waits.holders.empty());
}

TEST_CASE("a leaving id is healthy while others are free or the kubelet needs it, and is never granted") {
  Holds holds{.ids = {{"id-0", running(kGpu)}}};
  const auto resource = [&] { return held_back(kShareFirst, holds).resources.at(kGpu); };
  CHECK(healthy_ids(resource()) == Names{"id-1", "id-0"});
  CHECK_FAILS(allocate_devices(resource(), {"id-0"}, Handover::cdi, {}), "pci-0 is changing pool");
  holds.ids["id-1"] = running(kGpu);
  CHECK(healthy_ids(resource()) == Names{"id-1"});
  holds.ids["id-0"].awaits_admission = true;
  CHECK(healthy_ids(resource()) == Names{"id-1", "id-0"});
  // Its pod may have ended, and then the scheduler must not count it.
  holds = {.ids = {{"id-0", {kGpu}}}};
  CHECK(healthy_ids(resource()) == Names{"id-1"});
  CHECK(held_back(kShareFirst, holds).waits.has_doubt);
}

TEST_CASE("a grant under the earlier offer is either recorded or refused") {
  GrantLog grants;
  grants.allow_only(offered(healthy_gpus(2)));
  CHECK(grants.is_settled());
  grants.record(kGpu, {"id-0"});
  grants.allow_only(offered(healthy_gpus(2), kShareFirst));
  CHECK_FAILS(grants.record(kGpu, {"id-1", "id-0"}), "has just left amd.com/gpu");
  CHECK(grants.resources_by_id() == std::map<std::string, std::string>{{"id-0", kGpu}});
  grants.forget_before(GrantLog::Clock::now() + seconds(1));
  CHECK(grants.resources_by_id().empty());
}

// Pod "web" has id-0, and its init container also had id-1.
Evidence web_runs() {
  return {.listing = kube::PodListing{.granted = {{{"default", "web", "", "main"}, {"id-0"}}}, .pods = {"default/web"}},
          .checkpoint = {.uids = {{{"main", "id-0"}, "uid"}, {{"setup", "id-1"}, "uid"}},
                         .resources = {{"id-0", kGpu}, {"id-1", kGpu}}}};
}

TEST_CASE("a pod holds what its init container had, until a kubelet that knew it lists it no more") {
  HoldTracker tracker;
  Evidence evidence = web_runs();
  CHECK(tracker.update(evidence).ids.at("id-1").holder == "pod default/web");
  evidence.listing.reset();
  CHECK(tracker.update(evidence).ids.size() == 2);
  evidence.listing.emplace();
  CHECK(tracker.update(evidence).ids.empty());
  evidence.listing.reset();
  CHECK(tracker.update(evidence).ids.empty());
}

TEST_CASE("a restarted kubelet frees nothing by listing nothing, however long it lacks its pods") {
  HoldTracker tracker;
  Evidence evidence = web_runs();
  tracker.update(evidence);
  evidence.listing.emplace();
  evidence.kubelet_is_new = true;
  CHECK(tracker.update(evidence).ids.at("id-0").awaits_admission);
  evidence.kubelet_is_new = false;
  evidence.time += seconds(600);
  CHECK(tracker.update(evidence).ids.at("id-1").awaits_admission);
  evidence.listing = web_runs().listing;
  CHECK(!tracker.update(evidence).ids.at("id-1").awaits_admission);
}

TEST_CASE("what only the checkpoint has is held, but at first is taken for an ended pod's") {
  Evidence evidence = web_runs();
  evidence.listing.emplace();
  HoldTracker tracker;
  const HeldId held = tracker.update(evidence).ids.at("id-1");
  CHECK((!held.awaits_admission && !held.is_confirmed));
  evidence.checkpoint = {};
  CHECK(tracker.update(evidence).ids.empty());
}

TEST_CASE("a claim holds a GPU while it has a pod, or while nobody can tell") {
  const kube::PreparedClaim claim{"c", "default", "gpus", {{"uid", "web"}}, {{.gpu = "pci-0"}}};
  Evidence evidence{.claims = {{"c", claim}}};
  HoldTracker tracker;
  const auto holders = [&] { return held_back("", tracker.update(evidence)).waits.holders; };
  CHECK(holders().at("pci-0") == "the ResourceClaim default/gpus has it");
  evidence.listing = kube::PodListing{.pods = {"default/web"}};
  CHECK(holders().size() == 1);
  evidence.listing->pods = {"other/web"};
  CHECK(holders().empty());
  evidence.listing.reset();
  CHECK(holders().empty());

  evidence.listing =
      kube::PodListing{.pods = {"default/later"}, .claim_users = {{{"default", "later"}, "gpus", {"pci-0"}}}};
  CHECK(holders().size() == 1);
  evidence.listing->pods.insert("default/web");
  evidence.claims["c"].devices[0].admin_access = true;
  CHECK(holders().empty());
  evidence.claims.clear();
  CHECK(holders().size() == 1);
}

}  // namespace
}  // namespace rocport::plugin
