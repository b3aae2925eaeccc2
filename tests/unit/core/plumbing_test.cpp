#include "core/sys/files.hpp"
#include "core/sys/toml.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {

TEST_CASE("text stays text, whatever its bytes") {
  CHECK(printable("\u00e9 \U0001F600\u00a0") == "\u00e9 \U0001F600\u00a0");
  CHECK(printable("a\n\x7f\xc2\x9b") == R"(a\x0a\x7f\xc2\x9b)");
  // Too long a form, half of a surrogate pair, past the last character, cut short.
  CHECK(printable("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82") ==
        R"(\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82)");
}

TEST_CASE("a path is cleaned against the root, by its text alone") {
  const std::vector<std::pair<const char*, const char*>> rows = {{"", "/"},
                                                                 {"//", "/"},
                                                                 {"dev//dri/", "/dev/dri"},
                                                                 {"//dev/./kfd", "/dev/kfd"},
                                                                 {"/../a/b/..", "/a"},
                                                                 {"../..", "/"},
                                                                 {"///", "/"},
                                                                 {"/a/.", "/a"},
                                                                 {"/a/../", "/"}};
  for (const auto& [path, clean] : rows) CHECK(clean_path(path) == clean);
  CHECK(join({parent_of("a"), parent_of("/a"), parent_of("/"), parent_of("/a/b"), base_name("/a/b")}, " ") ==
        ". / / /a b");
  CHECK(join({parent_of(""), parent_of("a/"), parent_of("a//b"), parent_of("a/.."), base_name("a/")}, " ") ==
        ". a a a ");
}

TEST_CASE("letters beyond ASCII are read in TOML's strings and comments, and refused by their place elsewhere") {
  CHECK(parse_toml("\uFEFFa = \"\"\"\u0430\\\n  b\"\"\" # \u0430", "f")["a"] == "\u0430b");
  CHECK_FAILS(parse_toml("a = 1\u00a0", "f"), "f, line 1, column 6: only ASCII");
  CHECK_FAILS(parse_toml("a = \"\"\"\\\n \u0430\"\"\"", "f"), "only ASCII may follow a backslash");
  CHECK_FAILS(parse_toml("a = \"open\nb=\"\u0430\"", "f"), "f, line 1");
  CHECK_FAILS(parse_toml("a = \"open\nb = \"\u0430\"", "f"), "f, line 1");
  for (const std::string value : {"0", "0.", "0=", "=", "0[", "1{", "[1,\n2", "[{}, 2", "{b = 1, c = 2"}) {
    CHECK_FAILS(parse_toml("a = " + value + "'\u0430'", "f"), "only ASCII may stand outside quotes");
  }
  const auto tight = parse_toml("a=1#'\n[1.'\u0430']\n2.'b'={3=4,5.'c'=[6,'d',[7],{8='\u0430'}]}", "f");
  CHECK(tight["1"]["\u0430"]["2"]["b"]["5"]["c"][3]["8"] == "\u0430");
}

}  // namespace rocport
