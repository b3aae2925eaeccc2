#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/sys/json.hpp"

// The writes that turn the node's ResourceSlices into those that it should have.
namespace rocport::dra {

// Equal for two lists of devices that differ only as the API server rewrites them: "16384Mi" becomes "16Gi", keys are
// sorted, and a taint gets a time.
std::string meaning_of(const Json& devices);

struct StoredSlice {
  std::string name;
  std::string resource_version;
  std::string pool;
  std::int64_t generation = 0;
  std::size_t slices_in_pool = 0;
  std::string meaning;
};

StoredSlice read_slice(const Json& slice);

struct SlicePlan {
  // Names. They come first: a slice cannot change its pool, and another driver's names for our GPUs must not stay.
  std::vector<std::string> to_remove;
  // Whole objects. One with a resourceVersion replaces a slice, and any other is new.
  std::vector<Json> to_write;

  bool is_empty() const { return to_remove.empty() && to_write.empty(); }
};

// Any change rewrites the whole pool under a higher generation, so the scheduler never mixes old slices and new.
SlicePlan plan_slices(const Json& devices, const std::vector<StoredSlice>& stored, const std::string& node_name);

// A pool of one slice, with a name that no real one has.
Json probe_slice(const Json& device, const std::string& node_name);

}  // namespace rocport::dra
