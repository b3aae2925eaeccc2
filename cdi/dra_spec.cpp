#include "cdi/dra_spec.hpp"

#include "cdi/spec.hpp"
#include "cdi/writer.hpp"
#include "core/grant/hook_entry.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"

namespace rocport::cdi {
namespace {

constexpr std::string_view kDraKind = "gpu.amd.com/claim";

Json edits_for(const ClaimExtras& extras, const std::string& hook_path) {
  Json edits;
  if (!extras.variables.empty()) edits["env"] = extras.variables;
  if (!extras.rocm.empty() || !extras.group.empty()) {
    Json& hook = edits["hooks"].emplace_back(hook_entry({hook_path, Door::cdi}));
    hook["hookName"] = "createRuntime";
    if (!extras.rocm.empty()) record_request(hook, "rocport.rocm", extras.rocm);
    if (!extras.group.empty()) record_request(hook, "rocport.group", extras.group);
  }
  return edits;
}

}  // namespace

std::string dra_cdi_name(const std::string& claim_uid, std::size_t device) {
  return fmt::format("{}={}-{}", kDraKind, claim_uid, device);
}

void keep_dra_spec(const std::string& folder, const std::string& claim_uid, const ExtrasByDevice& extras,
                   const std::string& hook_path) {
  const std::string path = fmt::format("{}/rocport-claim-{}.json", folder, claim_uid);
  if (extras.empty()) {
    remove_file(path);
    return;
  }
  Json spec = {{"cdiVersion", kCdiVersion}, {"kind", kDraKind}};
  for (const auto& [device, each] : extras) {
    spec["devices"].push_back(
        {{"name", fmt::format("{}-{}", claim_uid, device)}, {"containerEdits", edits_for(each, hook_path)}});
  }
  install_cdi_spec(path, dump_json(spec, 2) + "\n", Lasting::until_reboot);
}

}  // namespace rocport::cdi
