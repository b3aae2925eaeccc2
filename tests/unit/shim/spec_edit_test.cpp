#include "shim/spec_edit.hpp"

#include "core/sys/json.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

bool grant_first_gpu(Json& spec) {
  return add_grant(spec, read_container(spec, "spec"), {.requested = {render_node(128)}}, "/usr/bin/rocport-hook");
}

TEST_CASE("a grant adds its node, a rule after the others and the hook, and only once") {
  Json spec = parse_json(R"({"process": {"user": {"uid": 1000, "gid": 100}},
                             "linux": {"resources": {"devices": [{"allow": false, "access": "rwm"}]}}})",
                         "spec");
  CHECK(grant_first_gpu(spec));
  CHECK(!grant_first_gpu(spec));
  CHECK(dump_json(spec["linux"]["devices"]) ==
        R"([{"path":"/dev/dri/renderD128","type":"c","major":226,"minor":128,"fileMode":432,"uid":1000,"gid":100}])");
  CHECK(dump_json(spec["linux"]["resources"]["devices"]) ==
        R"([{"allow":false,"access":"rwm"},{"allow":true,"type":"c","major":226,"minor":128,"access":"rw"}])");
  CHECK(spec["hooks"]["createRuntime"].size() == 1);
  CHECK(read_container(spec, "spec").door == Door::shim);
}

TEST_CASE("under a mount of the host's, a grant adds the rule and no node") {
  Json spec = parse_json(R"({"mounts": [{"destination": "/dev/dri", "source": "/dev/dri", "type": "bind"}]})", "spec");
  CHECK(grant_first_gpu(spec));
  const Container edited = read_container(spec, "spec");
  CHECK(edited.nodes.empty());
  CHECK(has_exact_rule(edited, render_node(128)));
}

}  // namespace
}  // namespace rocport
