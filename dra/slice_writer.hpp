#pragma once

#include <map>
#include <optional>
#include <string>

#include "dra/devices.hpp"
#include "dra/slices.hpp"
#include "kube/api/client.hpp"

namespace rocport::dra {

// Makes the API server's slices those of an offer, and finds out what the cluster can do.
class SliceWriter {
 public:
  SliceWriter(kube::ApiClient& api, std::string node_name) : api_(api), node_name_(std::move(node_name)) {}

  // Returns what is on offer afterwards. If the slices are right already, it only reads.
  Offer write(const NodeState& state);
  void remove_all();

  // Whether write() would offer what it offered the last time.
  bool has_written(const NodeState& state) const;

  // The server may have been restarted with other feature gates.
  void doubt_features() { version_ = Json(); }

 private:
  std::vector<StoredSlice> list();
  void probe(const Json& version);
  void carry_out(SlicePlan plan);

  kube::ApiClient& api_;
  const std::string node_name_;
  // The server's, when it was probed.
  Json version_;
  std::optional<Features> features_;
  std::optional<Offer> written_;
  // By name, our last writes, with the meaning that we sent. A server that adds a field must not have us write for
  // ever.
  std::map<std::string, StoredSlice> sent_;
};

}  // namespace rocport::dra
