#include "kube/prepared_claims.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"

namespace rocport::kube {
namespace {

constexpr int kPreparedClaimVersion = 1;

Portion claimed_portion(const Json& device) {
  for (const auto& [key, kind] :
       {std::pair("gib", Portion::Kind::memory), std::pair("slice_of", Portion::Kind::time)}) {
    const Json& amount = member(device, key);
    if (amount.is_null()) continue;
    if (whole_number<int>(amount).value_or(0) <= 0) fail("its {} is no count", key);
    return {kind, amount.get<unsigned>()};
  }
  return {};
}

}  // namespace

std::string dra_device_name(std::string_view gpu_name) {
  std::string name(gpu_name);
  std::ranges::replace(name, '.', '-');
  return name;
}

bool PreparedClaim::has_gpu(const std::string& gpu) const {
  return std::ranges::count(devices, gpu, &ClaimedDevice::gpu) != 0;
}

std::string dra_driver_folder(const std::string& kubelet_root) {
  return fmt::format("{}/plugins/{}", kubelet_root, kDraDriver);
}

std::string prepared_claims_folder(const std::string& kubelet_root) {
  return dra_driver_folder(kubelet_root) + "/claims";
}

std::string prepared_claim_text(const PreparedClaim& claim) {
  Json devices = Json::array();
  for (const ClaimedDevice& each : claim.devices) {
    Json& device = devices.emplace_back(Json{{"request", each.request}, {"gpu", each.gpu}});
    if (!each.portion.is_whole()) device[each.portion.is_memory() ? "gib" : "slice_of"] = each.portion.amount;
    if (!each.share_id.empty()) device["share_id"] = each.share_id;
    if (each.admin_access) device["admin_access"] = true;
    if (!each.rocm.empty()) device["rocm"] = each.rocm;
    if (!each.group.empty()) device["group"] = each.group;
  }
  return dump_json({{"version", kPreparedClaimVersion},
                    {"uid", claim.uid},
                    {"namespace", claim.claim_namespace},
                    {"name", claim.name},
                    {"pods", claim.pods},
                    {"devices", std::move(devices)}}) +
         "\n";
}

PreparedClaim parse_prepared_claim(std::string_view text) {
  const Json json = parse_json(text, "a prepared claim");
  if (member(json, "version") != kPreparedClaimVersion) fail("it is not of version {}", kPreparedClaimVersion);
  const auto copy = [](const Json& object, const char* key) { return std::string(text_member(object, key)); };
  PreparedClaim claim{copy(json, "uid"), copy(json, "namespace"), copy(json, "name")};
  for (const auto& pod : member(json, "pods").items()) {
    if (pod.value().is_string()) claim.pods[pod.key()] = pod.value();
  }
  for (const Json& device : member(json, "devices")) {
    claim.devices.push_back({copy(device, "request"), copy(device, "gpu"), claimed_portion(device),
                             copy(device, "share_id"), member(device, "admin_access") == true, copy(device, "rocm"),
                             copy(device, "group")});
  }
  return claim;
}

const PreparedClaims& PreparedClaimsReader::read(const std::string& folder) {
  decltype(stamps_) stamps;
  for (const std::string& uid : list_directory(folder)) {
    const std::string path = fmt::format("{}/{}", folder, uid);
    // A name with a dot is that of a file that is being written.
    const auto status = uid.find('.') == std::string::npos ? status_of(path) : std::nullopt;
    if (!status) continue;
    const auto& stamp = stamps[uid] = {status->st_ino, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    if (const auto known = stamps_.find(uid); known != stamps_.end() && known->second == stamp) continue;
    claims_.erase(uid);
    const std::optional<std::string> text = read_file_if_present(path, kMiB);
    if (!text) continue;
    try {
      PreparedClaim claim = parse_prepared_claim(*text);
      if (claim.uid != uid) fail("it is of another claim");
      claims_[uid] = std::move(claim);
    } catch (const Error& error) {
      log_event("passing over {}: {}", path, error.what());
    }
  }
  stamps_ = std::move(stamps);
  std::erase_if(claims_, [&](const auto& each) { return !stamps_.contains(each.first); });
  return claims_;
}

}  // namespace rocport::kube
