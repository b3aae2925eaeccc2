#include <sys/stat.h>

#include "core/grant/request.hpp"
#include "core/holdings/holder_text.hpp"
#include "core/holdings/holding_file.hpp"
#include "core/start/engine_names.hpp"
#include "core/sys/text.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

TEST_CASE("a holder's text is printable, and is cut between characters") {
  CHECK(holder_text("Zoë & 研究室") == "Zoë & 研究室");
  CHECK(holder_text("a\ngpu b\x1b[2J\xc2\x9b\xff\xe2\x80") == R"(a\x0agpu b\x1b[2J\xc2\x9b\xff\xe2\x80)");
  CHECK(holder_text("a\u2028b\u200f") == R"(a\xe2\x80\xa8b\xe2\x80\x8f)");
  const std::string most(kLongestHolderText - 3, 'a');
  CHECK(holder_text(most + "研x") == most + "研");
  CHECK(holder_text(most + "a研x") == most + "a");
  CHECK(holder_text(most + "\n") == most);
}

TEST_CASE("a holding file carries names, and none can forge a line of it") {
  Holding holding{.holder = {.container = "c", .name = "my name", .image = "i:1", .owner = "o"}, .gpus = {"a"}};
  CHECK(parse_holding({}, holding_text(holding)) == holding);
  for (int byte = 0; byte < 256; ++byte) {
    const std::string hostile = fmt::format("x{0}gpu b{0}pod u{0}{1}", static_cast<char>(byte), std::string(999, '\r'));
    holding.holder = {.container = "c", .name = hostile, .image = hostile, .owner = hostile};
    const std::string text = holding_text(holding);
    const std::string shown = holder_text(hostile);
    holding.holder = {.container = "c", .name = shown, .image = shown, .owner = shown};
    CHECK((text.size() < 1000 && printable(shown) == shown && parse_holding({}, text) == holding));
  }
}

TEST_CASE("an owner counts as other requests do, and is no concern without a GPU") {
  Container container{.variables = {{"ROCPORT_OWNER", " ann "}}};
  const auto notes = [&](bool variables) { return join(ignored_requests(container, variables, true), "|"); };
  CHECK(owner_text(container, true) == "ann");
  CHECK(notes(true).empty());
  CHECK(owner_text(container, false).empty());
  CHECK(notes(false) == "ROCPORT_OWNER='ann' is ignored: this host's settings have accept_variables = false");
  CHECK(ignored_requests(container, false, false).empty());
  container.annotations["rocport.owner"] = "";
  CHECK(owner_text(container, true).empty());
  container.annotations["rocport.owner"] = "bob";
  CHECK(owner_text(container, false) == "bob");
  CHECK(notes(false).empty());
  container.annotations["io.kubernetes.pod.uid"] = "u";
  CHECK(owner_text(container, true).empty());
  CHECK(contains(notes(true), "rocport.owner='bob' is ignored: this container bears the kubelet's marks"));
  CHECK(ignored_requests(container, true, false).empty());
  container.annotations = {{"rocport.ownr", "bob"}};
  CHECK(contains(notes(true), "did you mean rocport.owner?"));
}

TEST_CASE("Docker's record names a container, and a bad one costs only the names") {
  const Scratch scratch;
  const std::string id(64, 'a');
  const std::string record = "containers/" + id + "/config.v2.json";
  const Container container{.mounts = {{"/etc/hosts", scratch.path("containers/" + id + "/hosts")}},
                            .cgroups_path = "system.slice:docker:" + id};
  const auto names = [&] { return read_engine_names(container, id, "/bundle"); };
  CHECK(names() == EngineNames());
  scratch.write(record, R"({"Name":"/train","Config":{"Image":"torch:2"}})");
  CHECK(names() == EngineNames{"train", "torch:2"});
  for (const char* text : {"", "[]", R"({"Name":"/tr)", R"({"Name":7,"Config":[]})"}) {
    scratch.write(record, text);
    CHECK(names() == EngineNames());
  }
  std::filesystem::remove(scratch.path(record));
  REQUIRE(mkfifo(scratch.path(record).c_str(), 0600) == 0);
  const Fd silent_writer = open_file(scratch.path(record), O_RDWR);
  CHECK(names() == EngineNames());
}

TEST_CASE("Podman's lists name a container, whatever its neighbours hold") {
  const Scratch scratch;
  const auto names = [&](const std::string& id) {
    return read_engine_names({}, id, scratch.path("vfs-containers/" + id + "/userdata"));
  };
  scratch.write("vfs-containers/containers.json",
                R"([{"id":"aa","names":["{\"id\":\"b\",{\"id\":\""],"metadata":"{\"image-name\":\"one\"}"},)"
                R"({"id":"a","names":["new"],"metadata":"{\"image-name\":\"two\",\"name\":\"old\"}"},)"
                R"({"id":"odd","names":[7],"metadata":7},{"id":"b","names":["last"],"metadata":"{"}])");
  scratch.write("vfs-containers/volatile-containers.json", R"([{"id":"c","names":["brief"]},{"id":"cut","names":[")");
  CHECK(names("aa").image == "one");
  CHECK(names("a") == EngineNames{"new", "two"});
  CHECK(names("b") == EngineNames{"last", ""});
  CHECK(names("c").name == "brief");
  for (const char* id : {"odd", "cut", "absent"}) CHECK(names(id) == EngineNames());
  scratch.write("vfs-containers/containers.json", R"([{"id":"a","names":["new"]}])" + std::string(4 * kMiB, ' '));
  CHECK(names("a") == EngineNames());
}

}  // namespace
}  // namespace rocport
