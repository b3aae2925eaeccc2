#include "core/grant/grant.hpp"

#include "core/grant/nodes.hpp"
#include "core/grant/pod.hpp"
#include "core/sys/files.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

const DeviceNode kKfd{"/dev/kfd", 240, 0};
const Surroundings kTwoCards{
    .inventory = {.gpus = {{.index = 0, .pci_address = "0000:3d:00.0", .render_minor = 128, .card_minor = 1},
                           {.index = 1, .pci_address = "0000:da:00.0", .render_minor = 129, .card_minor = 2}},
                  .has_driver = true},
    .kfd = kKfd};
const std::vector<DeviceRule> kEveryDevice = {{.allow = true, .read_write = true}};
const std::vector<ListedNode> kEveryNode = {{kKfd}, {card_node(1)}, {render_node(128)}, {render_node(129)}};
constexpr const char* kPodUid = "0f8fad5b-d9cb-469f-a165-70867728950e";
constexpr const char* kPodCgroup = "/kubepods/besteffort/pod0f8fad5b-d9cb-469f-a165-70867728950e/a";

// For "any:N" only the last GPU is free.
std::optional<Grant> grant_for(const Container& container, const Settings& settings = {},
                               const Surroundings& host = kTwoCards) {
  std::optional<Grant> grant = decide_grant(container, settings, host);
  if (!grant || grant->needs_reserved == 0) return grant;
  Surroundings with_reservation = host;
  with_reservation.reserved.assign(grant->needs_reserved, host.inventory.gpus.back());
  return decide_grant(container, settings, with_reservation);
}

Surroundings changed(const std::function<void(Surroundings&)>& change) {
  Surroundings host = kTwoCards;
  change(host);
  return host;
}

// Only what it has, as "books 1, adds kfd renderD129, rocm auto".
std::string summary_of(const std::optional<Grant>& grant) {
  if (!grant) return "alone";
  std::vector<std::string> parts;
  const auto add = [&](std::string title, const auto& items, const auto& name_of) {
    for (const auto& item : items) title += " " + name_of(item);
    if (!items.empty()) parts.push_back(title);
  };
  const auto name_of = [](const DeviceNode& node) { return base_name(node.path); };
  add("books", grant->gpus, [](const Gpu& gpu) { return std::to_string(gpu.index); });
  add("adds", grant->requested, name_of);
  add("owns", grant->listed, [&](const ListedNode& listed) { return name_of(listed.node); });
  add("covers", grant->beside, name_of);
  if (grant->options.rocm.kind != RocmRequest::Kind::none && !grant->hands_off) {
    parts.emplace_back(grant->insists_on_rocm() ? "needs rocm" : "tries rocm");
  }
  if (!grant->insists()) parts.emplace_back(grant->hands_off ? "hands off" : "never refused");
  return join(parts, ", ");
}

struct GrantRow {
  const char* title;
  Container container;
  const char* grant;
  const char* note = "";
  Settings settings;
  Surroundings host = kTwoCards;
};

std::map<std::string, std::string, std::less<>> gpus(const char* selector) {
  return {{"AMD_VISIBLE_DEVICES", selector}};
}

TEST_CASE("what each kind of container is granted") {
  const SpecMount dri_volume{"/dev/dri", "/dev/dri", true};
  const std::vector<SpecMount> bound = {{"/dev/kfd", "/dev/kfd", true},
                                        {"/dev/dri/renderD129", "/dev/dri/renderD129", true}};
  const RocmRequest host_rocm{RocmRequest::Kind::required};
  const std::vector<GrantRow> rows = {
      {"nothing asked", {}, "alone"},
      {"an index", {.variables = gpus("0")}, "books 0, adds kfd renderD128, tries rocm"},
      {"all", {.variables = gpus("all")}, "books 0 1, adds kfd renderD128 renderD129, tries rocm"},
      {"any", {.variables = gpus("any:1")}, "books 1, adds kfd renderD129, tries rocm"},
      {"cards", {.variables = gpus("1")}, "books 1, adds kfd renderD129 card2, tries rocm", "", {.card_nodes = true}},
      {"an annotation outranks", {.variables = gpus("all"), .annotations = {{"rocport.gpus", "none"}}}, "alone"},
      {"a pod's variable", {.variables = gpus("all"), .cgroups_path = kPodCgroup}, "never refused", "amd.com/gpu"},
      {"variables off", {.variables = gpus("0")}, "never refused", "accept_variables", {.accept_variables = false}},
      {"a misspelt key", {.annotations = {{"rocport.gpu", "0"}}}, "never refused", "did you mean rocport.gpus?"},
      {"a misspelt variable", {.variables = {{"AMD_VISIBLE_DEVICE", "0"}}}, "never refused", "AMD_VISIBLE_DEVICES?"},
      {"others' variables", {.variables = {{"AMD_LOG_LEVEL", "3"}, {"ROCPORT_SCHEDULER_PORT", "1"}}}, "alone"},
      {"listed nodes outrank a selector, under any name",
       {.variables = gpus("all"), .nodes = {{kKfd}, {{"/dev/gpu", kDrmMajor, 129}}, {{"/dev/fuse", 10, 229}}}},
       "books 1, owns kfd gpu, tries rocm, never refused",
       "outrank"},
      {"render nodes alone",
       {.nodes = {{card_node(1)}, {render_node(128)}, {render_node(130)}}},
       "owns renderD128, never refused"},
      {"a card without KFD",
       {.nodes = {{render_node(130)}}},
       "owns renderD130, never refused",
       "",
       {},
       changed([](auto& host) { host.graphics_minors = {130}; })},
      {"another vendor's", {.nodes = {{kKfd}, {render_node(130)}}}, "alone"},
      {"privileged", {.nodes = kEveryNode, .rules = kEveryDevice}, "alone"},
      {"privileged, with nodes named",
       {.nodes = kEveryNode, .rules = kEveryDevice},
       "owns kfd renderD128 renderD129, never refused",
       "",
       {},
       changed([](auto& host) { host.names_nodes = true; })},
      {"a volume of /dev/dri",
       {.variables = gpus("0"), .mounts = {dri_volume}},
       "books 0, adds kfd renderD128, covers renderD129, tries rocm"},
      {"bound nodes, as root", {.mounts = bound}, "alone"},
      {"bound nodes, rootless",
       {.mounts = bound},
       "books 1, owns kfd renderD129, tries rocm, never refused",
       "",
       {},
       changed([](auto& host) { host.rootless = true; })},
      {"ROCm to compile", {.variables = {{"ROCPORT_ROCM", "host"}}}, "needs rocm"},
      {"ROCm for a pod with no GPU",
       {.variables = {{"ROCPORT_ROCM", "host"}}, .cgroups_path = kPodCgroup},
       "never refused",
       "only with a GPU"},
      {"a bad wish with no GPU", {.annotations = {{"rocport.rocm", "6.x"}}}, "never refused", "use auto, none"},
      {"the host's default is for GPU containers", {}, "alone", "", {.rocm = host_rocm}},
      {"and binds a request",
       {.variables = gpus("0")},
       "books 0, adds kfd renderD128, needs rocm",
       "",
       {.rocm = host_rocm}},
      {"but not listed nodes",
       {.nodes = {{kKfd}, {render_node(128)}}},
       "books 0, owns kfd renderD128, tries rocm, never refused",
       "",
       {.rocm = host_rocm}},
      {"WSL", {.variables = gpus("all"), .nodes = {{{"/dev/dxg", 10, 127}}}}, "hands off", "/dev/dxg", {}, {}},
      {"a name while the driver is at work",
       {.variables = gpus("0000:da:00.0")},
       "books 1, adds kfd renderD129, tries rocm",
       "",
       {},
       changed([](auto& host) { host.inventory.unsettled = "busy"; })},
  };
  for (const GrantRow& row : rows) {
    CAPTURE(row.title);
    const std::optional<Grant> grant = grant_for(row.container, row.settings, row.host);
    CHECK(summary_of(grant) == row.grant);
    const std::string notes = grant ? join(grant->notes, "\n") : "";
    CAPTURE(notes);
    CHECK((*row.note == '\0' ? notes.empty() : contains(notes, row.note)));
  }
}

TEST_CASE("what is refused, and for which cause") {
  const Surroundings busy = changed([](auto& host) { host.inventory.unsettled = "node 3"; });
  const std::vector<GrantRow> rows = {
      {"stale", {.nodes = {{kKfd}, {render_node(140)}}, .door = Door::cdi}, "they are stale"},
      {"taken", {.variables = gpus("0"), .nodes = {{{"/dev/dri/renderD128", 1, 3}}}}, "another device at /dev/dri/"},
      {"a bad wish", {.variables = gpus("0"), .annotations = {{"rocport.rocm", "6.x"}}}, "use auto, none, host"},
      {"no driver", {.variables = gpus("all")}, "modprobe amdgpu", "", {}, {}},
      {"WSL", {.variables = gpus("all")}, "pass --device /dev/dxg", "", {}, {.has_dxg = true}},
      {"an index in doubt", {.variables = gpus("1")}, "still setting up its GPUs (node 3)", "", {}, busy},
      {"all in doubt", {.variables = gpus("all")}, "still setting up", "", {}, busy},
  };
  for (const GrantRow& row : rows) {
    CAPTURE(row.title);
    CHECK_FAILS(grant_for(row.container, row.settings, row.host), row.grant);
  }
}

TEST_CASE("a pod is known by what only a kubelet makes") {
  const auto with = [](const std::string& below, bool annotated = false) {
    Container container{.mounts = {{"/etc/hosts", fmt::format("/srv/pods/{}/{}", kPodUid, below), true}}};
    if (annotated) container.annotations["io.kubernetes.cri.container-type"] = "container";
    return container;
  };
  const std::vector<std::tuple<Container, bool, const char*>> rows = {
      {with("data"), false, ""},
      {with("hosts"), false, ""},
      {with("containers/db/data"), false, ""},
      {with("hosts", true), true, ""},
      {with("etc-hosts"), true, ""},
      {with("etc-hosts", true), true, kPodUid},
      {with("containers/main/0a1b2c3d", true), true, kPodUid},
      {with("volumes/kubernetes.io~projected/token"), true, ""},
      {{.cgroups_path = kPodCgroup}, true, kPodUid},
      {{.cgroups_path = "kubepods-pod0f8fad5b_d9cb_469f_a165_70867728950e.slice:docker:a"}, true, kPodUid},
      {{.cgroups_path = "/not-kubepods/a"}, false, ""},
      {{.cgroups_path = fmt::format("/jobs/pod{}/a", kPodUid)}, false, ""},
  };
  for (const auto& [container, is_pod, uid] : rows) {
    CAPTURE(container.cgroups_path, container.mounts.empty() ? "" : container.mounts[0].source);
    CHECK(is_kubernetes(container) == is_pod);
    CHECK(pod_uid_of(container) == uid);
  }
}

TEST_CASE("a build step is known by its builder's names") {
  CHECK(is_build_step({.root_path = "/var/tmp/buildah4079585716/mnt/rootfs"}));
  CHECK(is_build_step({.hostname = "buildkitsandbox"}));
  CHECK(is_build_step({.root_path = "/var/lib/docker/buildkit/executor/x7kq/rootfs"}));
  CHECK(!is_build_step({.root_path = "/home/buildah/mnt/rootfs"}));
  CHECK(!is_build_step({.root_path = "rootfs"}));
}

}  // namespace
}  // namespace rocport
