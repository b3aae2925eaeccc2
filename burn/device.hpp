#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rocport::burn {

// A device as OpenCL describes it.
struct Device {
  // Its place among all devices of all platforms, and its platform's place.
  unsigned index = 0;
  unsigned platform = 0;
  bool is_gpu = false;
  bool is_amds = false;
  bool is_on_rocm = false;
  // ROCm's name for a GPU is its target, such as gfx90a.
  std::string name;
  std::string model;
  // Bus, device and function, as "3d:00.0". OpenCL does not tell the domain. Empty if unknown.
  std::string location;
  std::uint64_t memory_bytes = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t largest_buffer = 0;
  bool uses_system_memory = false;

  static void for_each_field(auto& self, const auto& visit) {
    visit("index", self.index);
    visit("platform", self.platform);
    visit("is_gpu", self.is_gpu);
    visit("is_amds", self.is_amds);
    visit("is_on_rocm", self.is_on_rocm);
    visit("name", self.name);
    visit("model", self.model);
    visit("location", self.location);
    visit("memory_bytes", self.memory_bytes);
    visit("free_bytes", self.free_bytes);
    visit("largest_buffer", self.largest_buffer);
    visit("uses_system_memory", self.uses_system_memory);
  }
};

struct Listing {
  std::vector<Device> devices;
  // Why OpenCL has no platform of ROCm's. Empty if it has one.
  std::string why_no_rocm;
};

// What one device has done so far.
struct Tally {
  std::uint64_t rounds = 0;
  double seconds = 0;
  double operations = 0;
  double product_seconds = 0;
  double bytes_moved = 0;
  double pattern_seconds = 0;
  std::uint64_t wrong_rows = 0;
  std::uint64_t wrong_words = 0;
  std::string first_error;

  std::uint64_t errors() const { return wrong_rows + wrong_words; }
  double gflops() const { return product_seconds > 0 ? operations / product_seconds / 1e9 : 0; }
  double gigabytes_per_second() const { return pattern_seconds > 0 ? bytes_moved / pattern_seconds / 1e9 : 0; }

  static void for_each_field(auto& self, const auto& visit) {
    visit("rounds", self.rounds);
    visit("seconds", self.seconds);
    visit("operations", self.operations);
    visit("product_seconds", self.product_seconds);
    visit("bytes_moved", self.bytes_moved);
    visit("pattern_seconds", self.pattern_seconds);
    visit("wrong_rows", self.wrong_rows);
    visit("wrong_words", self.wrong_words);
    visit("first_error", self.first_error);
  }
};

}  // namespace rocport::burn
