#include "scheduler/plain_names.hpp"

#include "core/sys/json.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::scheduler {
namespace {

TEST_CASE("a list of plain names is read, and any other is left to the parser") {
  CHECK(read_plain_names(R"(["node-1.internal","","a,b]"])") ==
        std::vector<std::string>{"node-1.internal", "", "a,b]"});
  for (const char* list : {"", "[]", R"(["a")", R"(["a])", R"(["a",])", R"(["a""b"])", R"(["a"]])", R"(["a",1])",
                           R"(["a", "b"])", R"(,"a"])", R"(["a"["b"])"}) {
    CAPTURE(list);
    CHECK(!read_plain_names(list));
  }
}

TEST_CASE("with any byte in a name, reading and writing agree with the JSON library") {
  int plain = 0;
  for (int byte = 0; byte < 256; ++byte) {
    CAPTURE(byte);
    const std::string name = {'a', static_cast<char>(byte), 'b'};
    std::string written;
    append_name(written, name);
    CHECK(written == dump_json(name));
    const std::string list = "[\"" + name + "\"]";
    if (const auto names = read_plain_names(list)) {
      CHECK(dump_json(*names) == dump_json(parse_json(list, "the list")));
      ++plain;
    }
  }
  CHECK(plain == 93);
}

}  // namespace
}  // namespace rocport::scheduler
