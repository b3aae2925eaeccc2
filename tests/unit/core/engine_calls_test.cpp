#include "core/start/docker_record.hpp"
#include "core/start/runtime_call.hpp"
#include "core/start/unserved.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

TEST_CASE("only what Docker has added to its record's variables is a request by --gpus") {
  const auto added = [](std::string_view in_spec, std::string_view recorded) {
    const auto variables = [](std::string_view selectors) {
      Json list = Json::array({"PATH=/bin", "AMD_VISIBLE_DEVICES", "AMD_VISIBLE_DEVICES_TOO=7", 7});
      while (!selectors.empty()) list.push_back(fmt::format("AMD_VISIBLE_DEVICES={}", take_field(selectors, ' ')));
      return list;
    };
    return selector_added_by_docker(variables(in_spec), variables(recorded)).value_or("nothing");
  };
  CHECK(added("", "") == "nothing");
  CHECK(added("all", "all") == "nothing");
  CHECK(added("1", "0 1") == "nothing");
  CHECK(added("all 1", "all") == "1");
  CHECK(added("0,1 void 3", "") == "0,1,3");
  CHECK(added("0 ALL 1", "") == "all");
  CHECK(added("all void", "all").empty());
  CHECK(selector_added_by_docker(Json::array({"AMD_VISIBLE_DEVICES=0"}), Json()) == "0");
}

TEST_CASE("a restore is told from a creation, with its bundle and id") {
  const RuntimeCall call =
      parse_runtime_call(split("--root /r restore -d box --image-path /i -b /b --work-path /w", ' '));
  CHECK((call.restores && !call.creates && call.bundle == "/b" && call.container_id == "box"));
  CHECK(!parse_runtime_call(split("create restore", ' ')).restores);
  CHECK(!parse_runtime_call(split("restore --help box", ' ')).restores);
}

TEST_CASE("runtimes that cannot be served are known by their own name") {
  const auto cause = [](std::string_view command) { return why_unserved(split(command, ' ')); };
  CHECK(contains(cause("/usr/local/bin/runsc --root /r create box"), "gVisor"));
  CHECK(contains(cause("/opt/kata/bin/containerd-shim-kata-v2 -namespace moby -id box"), "`rocport vfio`"));
  CHECK(cause("runc --root /r restore box") == kNoRestore);
  CHECK(cause("/home/runsc/kata-runtime/runc create -b /kata-runtime restore").empty());
  CHECK(why_unserved({}).empty());
}

}  // namespace
}  // namespace rocport
