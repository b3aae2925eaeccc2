#include "shim/spec_edit.hpp"

#include "core/grant/nodes.hpp"
#include "core/grant/spec.hpp"
#include "core/grant/spec_edits.hpp"
#include "core/sys/json.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::shim {
namespace {

bool grant_first_gpu(Json& spec, GroupEdits groups = {}) {
  const Container container = read_container(spec, "spec");
  Grant grant{.gpus = {{}}, .picked = true};
  if (!container.is_served()) grant.requested = {render_node(128)};
  return apply_edits(spec, shim_edits(container, grant, {"/usr/bin/rocport-hook", "box", true, std::move(groups)}));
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
  CHECK(read_container(spec, "spec").picked_for == "box");
}

TEST_CASE("under a mount of the host's, a grant adds the rule and no node") {
  Json spec = parse_json(R"({"mounts": [{"destination": "/dev/dri", "source": "/dev/dri", "type": "bind"}]})", "spec");
  CHECK(grant_first_gpu(spec));
  const Container edited = read_container(spec, "spec");
  CHECK(edited.nodes.empty());
  CHECK(has_exact_rule(edited, render_node(128)));
}

TEST_CASE("all that a grant added can be taken out, and nothing else is") {
  const Json original = parse_json(R"({"process": {"user": {"additionalGids": [5]}}, "annotations": {"a": "b"},
      "hooks": {"createRuntime": [{"path": "/theirs"}]},
      "linux": {"devices": [{"path": "/dev/dri/renderD130", "type": "c", "major": 226, "minor": 130}],
                "resources": {"devices": [{"allow": false, "type": "c", "major": 226, "minor": 128}]},
                "seccomp": {"syscalls": [{"names": ["read"], "action": "SCMP_ACT_ALLOW"}]}}})",
                                   "spec");
  Json spec = original;
  CHECK(!take_out_earlier_grant(spec));
  grant_first_gpu(spec, {{992}, true});
  CHECK(spec["linux"]["seccomp"]["syscalls"].size() == 2);
  CHECK(take_out_earlier_grant(spec));
  CHECK(dump_json(spec) == dump_json(original));
}

}  // namespace
}  // namespace rocport::shim
