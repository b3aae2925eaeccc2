#include "dra/slice_writer.hpp"

#include "core/sys/output.hpp"
#include "kube/resource_slices.hpp"

namespace rocport::dra {
namespace {

std::string path_of_slice(std::string_view name) {
  return fmt::format("{}/{}", kube::kSlicesPath, kube::url_encoded(name));
}

const Json& devices_in(const Json& slice) {
  return member(member(slice, "spec"), "devices");
}

}  // namespace

std::vector<StoredSlice> SliceWriter::list() try {
  std::vector<StoredSlice> stored;
  kube::list_in_pages([this](const std::string& path) { return api_.get(path); }, kube::slices_path(node_name_),
                      [&](const Json& slice) { stored.push_back(read_slice(slice)); });
  for (StoredSlice& each : stored) {
    const auto ours = sent_.find(each.name);
    if (ours != sent_.end() && ours->second.resource_version == each.resource_version) each = ours->second;
  }
  return stored;
} catch (const kube::ApiError& error) {
  constexpr int not_found = 404;
  if (error.status() != not_found) throw;
  fail("the API server has no resource.k8s.io/v1; use Kubernetes 1.34 or later, or kubernetes = \"device-plugin\"");
}

void SliceWriter::probe(const Json& version) {
  const Json slice = probe_slice(probe_device(), node_name_);
  const Json answer = api_.create(fmt::format("{}?dryRun=All", kube::kSlicesPath), slice);
  const Features found = features_kept({true, can_schedule_shares(version)}, devices_in(slice), devices_in(answer));
  if (std::exchange(features_, found) != found) {
    log_event("this cluster has {} and {}", found.taints ? "device taints" : "no device taints",
              found.shares ? "shared devices" : "no shared devices");
  }
  version_ = version;
}

void SliceWriter::carry_out(SlicePlan plan) {
  for (const std::string& name : plan.to_remove) api_.remove(path_of_slice(name));
  if (plan.to_write.empty()) return;
  const Json node = api_.get("/api/v1/nodes/" + kube::url_encoded(node_name_));
  for (Json& slice : plan.to_write) {
    Json& metadata = slice["metadata"];
    metadata["ownerReferences"].push_back({{"apiVersion", "v1"},
                                           {"kind", "Node"},
                                           {"name", node_name_},
                                           {"uid", text_member(member(node, "metadata"), "uid")},
                                           {"controller", true}});
    const std::string name = metadata["name"];
    const Json answer = metadata.contains("resourceVersion") ? api_.replace(path_of_slice(name), slice)
                                                             : api_.create(std::string(kube::kSlicesPath), slice);
    features_ = features_kept(features_.value_or(Features()), devices_in(slice), devices_in(answer));
    sent_[name] = read_slice(answer);
    sent_[name].meaning = meaning_of(devices_in(slice));
  }
}

Offer SliceWriter::write(const NodeState& state) {
  written_.reset();
  std::vector<StoredSlice> stored = list();
  const auto offer = [&] { return make_offer(state, features_.value_or(Features())); };
  const auto plan = [&] { return plan_slices(offer().devices, stored, node_name_); };
  if (const Json version = api_.get("/version"); version != version_ || !plan().is_empty()) probe(version);
  // Of several API servers, the one that takes the write may have fewer features than the one that was probed.
  for (;; stored = list()) {
    const std::optional<Features> expected = features_;
    carry_out(plan());
    if (features_ == expected) break;
    log_line("the API server has dropped fields of a ResourceSlice; doing without them");
  }
  return written_.emplace(offer());
}

bool SliceWriter::has_written(const NodeState& state) const {
  if (!written_ || !features_) return false;
  const Offer offer = make_offer(state, *features_);
  return offer.devices == written_->devices && offer.notes == written_->notes;
}

void SliceWriter::remove_all() {
  written_.reset();
  carry_out(plan_slices(Json::array(), list(), node_name_));
}

}  // namespace rocport::dra
