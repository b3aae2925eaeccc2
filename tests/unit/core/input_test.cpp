#include <algorithm>
#include <set>

#include "core/config/settings.hpp"
#include "core/host/kfd_properties.hpp"
#include "core/start/runtime_call.hpp"
#include "core/sys/json.hpp"
#include "tests/unit/property.hpp"

namespace rocport {
namespace {

// A whole GPU, then one in three partitions.
Inventory four_devices() {
  Inventory inventory{
      .gpus = {{.name = "pci-0000-03-00.0", .pci_address = "0000:03:00.0", .unique_id = 0xfedcba9876543210}}};
  for (unsigned part = 0; part < 3; ++part) {
    inventory.gpus.push_back({part + 1, stable_name("0001:da:00.0", part), "0001:da:00.0", part});
    inventory.gpus.back().unique_id = 0xab;
  }
  return inventory;
}

std::string chosen_by(std::string_view text) {
  std::string indices;
  for (const Gpu& gpu : select_gpus(parse_selector(text), four_devices())) indices += std::to_string(gpu.index);
  return indices;
}

TEST_CASE("each kind of selector entry") {
  const std::vector<std::pair<const char*, const char*>> rows = {{"ALL", "0123"},
                                                                 {" None ", ""},
                                                                 {"void", ""},
                                                                 {"3, 0 ,3", "03"},
                                                                 {"1 - 2", "12"},
                                                                 {"0001:DA:00.0", "123"},
                                                                 {"03:00.0", "0"},
                                                                 {"PCI-0001-da-00.0-P1", "2"},
                                                                 {"pci-0001-da-00.0", "123"},
                                                                 {"0xAB", "123"},
                                                                 {"GPU-00000000000000ab,0", "0123"},
                                                                 {"fedcba9876543210", "0"}};
  for (const auto& [text, indices] : rows) CHECK(chosen_by(text) == indices);
}

TEST_CASE("a bad selector is refused for its own reason") {
  for (const char* text : {"4", "da:00.0", "pci-0000-03-00.0-p0", "0xac"}) {
    CHECK_FAILS(chosen_by(text), quote(text) + " matches no GPU: this host has 4 (indices 0 to 3)");
  }
  for (const char* text : {"2-1", "-1", "GPU-XX", "0x0", "0 1", "1e0"}) {
    CHECK_FAILS(chosen_by(text), quote(text) + " is not a GPU selector");
  }
  for (const char* text : {"any:0", "any:x"}) CHECK_FAILS(chosen_by(text), quote(text) + " needs a count from 1");
  CHECK_FAILS(chosen_by("2-4"), "'2-4' reaches past the last GPU");
  CHECK_FAILS(chosen_by("0,"), "'0,' has an empty entry");
  CHECK_FAILS(chosen_by("all,0"), "'all' is not a GPU selector");
}

TEST_CASE("a list of indices selects exactly those") {
  check_property("indices", [] {
    const auto indices = *rc::gen::nonEmpty(rc::gen::container<std::vector<char>>(rc::gen::inRange('0', '4')));
    std::vector<std::string> entries;
    entries.reserve(indices.size());
    for (const char index : indices) entries.emplace_back(1, index);
    const std::set<char> distinct(indices.begin(), indices.end());
    RC_ASSERT(chosen_by(join(entries, ", ")) == std::string(distinct.begin(), distinct.end()));
  });
}

TEST_CASE("a message never carries a control character") {
  check_property("any text", [](const std::string& text) {
    const std::string message = error_of([&] { chosen_by(text); }) + error_of([&] { parse_settings(text, "f"); });
    RC_ASSERT(std::ranges::none_of(message, [](char letter) { return letter >= 0 && letter < ' '; }));
  });
}

TEST_CASE("a property is found by its whole key") {
  check_property("keys", [](std::uint64_t value, std::uint64_t other) {
    const std::string text = fmt::format("sub_domain {0}\ndomain_x {0}\nodd\ndomain {1}\n", other, value);
    RC_ASSERT(kfd_property(text, "domain") == value);
    RC_ASSERT(!kfd_property(text, "main"));
  });
  CHECK_FALSE(kfd_property("unique_id 18446744073709551616", "unique_id"));
}

TEST_CASE("a flag's value is never taken for the verb or the bundle") {
  check_property("values", [] {
    const std::string value = *rc::gen::element<std::string>("create", "run", "-b", "--help", "", "kill");
    const std::string flag = *rc::gen::element<std::string>("--root", "-log", "--log-format", "--cgroup-manager");
    RC_ASSERT(!parse_runtime_call({flag, value, "delete", "run"}).creates);
    const RuntimeCall call = parse_runtime_call({flag, value, "run", "--pid-file", value, "-b", "/b", "id"});
    RC_ASSERT(call.creates && call.bundle == "/b" && call.container_id == "id");
  });
}

TEST_CASE("settings as people save them") {
  for (const char* text : {"\xef\xbb\xbfruntime = 'crun'\r\n[[pool]]\r\ngpus = '0'\r\nshare = 'memory'",
                           "\"runtime\"=\"crun\" # why\npool = [{gpus = \"0\", share = \"memory\"}]\n"}) {
    const Settings settings = parse_settings(text, "f");
    CHECK(settings.runtime == "crun");
    const std::vector<Policy> policies = resolve_pools(settings.pools, four_devices().gpus).of_gpus;
    CHECK(policies[0].sharing == Sharing::memory);
    CHECK(policies[1].sharing == Sharing::none);
  }
  CHECK(parse_settings("", "f").accept_variables);
}

TEST_CASE("the host's defaults for ROCm and the group") {
  const Settings settings = parse_settings("rocm = ' 6.2 '\ngroup = 44", "f");
  CHECK(settings.rocm.version == Version{6, 2});
  CHECK(settings.group == "44");
  CHECK(parse_settings("rocm = 'None'", "f").rocm.kind == RocmRequest::Kind::none);
  for (const char* text : {"rocm = 6.2", "rocm = false", "rocm = ''", "rocm = '6.x'"}) {
    CHECK_FAILS(parse_settings(text, "f"), "rocm must be auto, none, host or a version such as 6.2, in quotes");
  }
  CHECK_FAILS(parse_settings("group = -1", "f"), "group must be a group's name, a gid");
}

TEST_CASE("bad settings are refused with their place") {
  CHECK_FAILS(parse_settings("\n  runtim = 'x'", "f"),
              "f, line 2, column 3: unknown key 'runtim'; did you mean 'runtime'?");
  CHECK_FAILS(parse_settings("card_nodes = 'yes'", "f"), "column 14: card_nodes must be true or false");
  CHECK_FAILS(parse_settings("runtime = './runc'", "f"), "absolute path");
  CHECK_FAILS(parse_settings("[pool]\ngpus = '0'", "f"), "[[pool]]");
  CHECK_FAILS(parse_settings("[[pool]]\nshare = 'memory'", "f"), "gpus must be a selector");
  CHECK_FAILS(parse_settings("[[pool]]\ngpus = '0'\nshare = 'memory'\nexclusive = true", "f"), "line 4");
  CHECK_FAILS(parse_settings("r\xd0\xb0 = 1", "f"), "line 1, column 2");
  CHECK(parse_settings("runtime = '\xd0\xb0' # \xd0\xb0", "f").runtime == "\xd0\xb0");
  CHECK_FAILS(parse_settings("a = ", "f"), "f, line 1, column");
  CHECK_FAILS(parse_settings(join(std::vector<std::string>(100000, "a"), ".") + "=1", "f"), "nests deeper");
  CHECK_FAILS(parse_settings("hook_path = 'bin/hook'", "f"), "hook_path must be an absolute path");
  const Policies twice = resolve_pools(
      parse_settings("pool = [{gpus = '0'}, {gpus = 'all', exclusive = true}]", "f").pools, four_devices().gpus);
  CHECK(contains(twice.conflict, "one pool"));
  CHECK(twice.of_gpus[0].exclusive);
}

}  // namespace
}  // namespace rocport
