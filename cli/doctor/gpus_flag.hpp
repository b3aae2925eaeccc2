#pragma once

#include <string>

#include "cli/doctor/diagnosis.hpp"
#include "core/sys/version.hpp"

namespace rocport::cli {

// What decides where Docker's `--gpus` leads.
struct GpusFlagFacts {
  Version docker;
  // The program for which this Docker prefers NVIDIA's toolkit; empty if there is none.
  std::string nvidia_program;
  bool cdi_is_on = false;
  // It also finds rocport's spec.
  bool cdi_works = false;
  // With amd-container-runtime on its PATH, Docker turns the flag into AMD_VISIBLE_DEVICES.
  bool has_amd_program = false;
  enum class Runtime { other, shim, amds };
  Runtime default_runtime = Runtime::other;
  // Another way to ask for a GPU, as advice.
  std::string instead;
};

// Its `check` is empty.
Finding judge_gpus_flag(const GpusFlagFacts& facts);

}  // namespace rocport::cli
