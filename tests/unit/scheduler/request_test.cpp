#include "scheduler/request.hpp"

#include "core/sys/error.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::scheduler {
namespace {

TEST_CASE("values are counted, and what stands in a string is not") {
  CHECK(count_values("1") == 1);
  CHECK(count_values(R"({"a": [1, 2], "b": {"c": null}})") == 6);
  CHECK(count_values(R"(["[{,", "\",,", "\\", 1])") == 5);
  CHECK(count_values(R"(["\)") == 2);
}

TEST_CASE("the names are read alike wherever they stand and however they are written") {
  const std::string pod = R"("Pod":{"metadata":{"uid":"u"},"x":0,"y":"\",\"NodeNames\":[\"c\"]"})";
  for (const std::string& body : {
           "{" + pod + R"(,"Nodes":null,"NodeNames":["a","b"]})",
           "{" + pod + R"(,"NodeNames":["a", "\u0062"]})",
           "{" + pod + R"(,"NodeNames":["a","b"],"More":["c"]})",
           "{" + pod + R"(,"More":{"x":0,"NodeNames":["c"]},"NodeNames":["a","b"]})",
           R"({"NodeNames":["a","b"],)" + pod + R"(,"More":{"x":0,"NodeNames":["c"]}})",
       }) {
    CAPTURE(body);
    const Candidates candidates = read_candidates(body);
    CHECK(candidates.pod.uid == "u");
    CHECK(candidates.nodes == std::vector<std::string>{"a", "b"});
  }
}

TEST_CASE("plain names at its end do not excuse a broken request") {
  for (const char* body :
       {R"({"Pod":{,"NodeNames":["a"]})", R"({"Pod":{"x":0,"NodeNames":["a"]})", R"({"Pod":{},"NodeNames":["a"]])",
        R"({"Pod":{},"NodeNames":})", R"({"Pod":{},"NodeNames":)", R"({"NodeNames":[],"Pod":{},"NodeNames":["a"]})"}) {
    CAPTURE(body);
    CHECK_THROWS_AS(read_candidates(body), Error);
  }
}

}  // namespace
}  // namespace rocport::scheduler
