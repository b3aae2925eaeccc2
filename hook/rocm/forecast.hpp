#pragma once

#include <future>

#include "hook/rocm/plan.hpp"

namespace rocport::hook {

// The plan that a start most likely needs, made in a thread while the reader searches the image and checks the tree.
// It rests on a stored scan, and so touches no tree.
class Forecast {
 public:
  Forecast(TreeScan scan, ImageFacts image)
      : scan_(std::move(scan)),
        image_(std::move(image)),
        plan_(std::async([this] { return plan_rocm(scan_, image_); })) {}
  Forecast(const Forecast&) = delete;
  Forecast& operator=(const Forecast&) = delete;

  const TreeScan& scan() const { return scan_; }

  // What plan_rocm() gives. It is worked out anew for another scan, or if the search has found part of a ROCm.
  RocmPlan plan(const TreeScan& scan, const ImageFacts& image) {
    const bool holds = &scan == &scan_ && image.own_rocm == image_.own_rocm && image.has_own_smi == image_.has_own_smi;
    return holds && plan_.valid() ? plan_.get() : plan_rocm(scan, image);
  }

 private:
  TreeScan scan_;
  ImageFacts image_;
  std::future<RocmPlan> plan_;
};

}  // namespace rocport::hook
