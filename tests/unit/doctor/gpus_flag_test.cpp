#include "cli/doctor/gpus_flag.hpp"

#include "tests/unit/testing.hpp"

namespace rocport::cli {

TEST_CASE("--gpus is never ok where Docker can set a variable that nothing reads") {
  for (const Version& version : {Version{28, 3, 0}, Version{29, 2, 1}, Version{29, 3, 0}}) {
    for (unsigned bits = 0; bits < 8; ++bits) {
      const bool has_shim = (bits & 1) != 0;
      const GpusFlagFacts facts{
          .docker = version,
          .cdi_is_on = true,
          .cdi_works = (bits & 2) != 0,
          .has_amd_program = (bits & 4) != 0,
          .default_runtime = has_shim ? GpusFlagFacts::Runtime::shim : GpusFlagFacts::Runtime::other,
          .instead = "use CDI"};
      const Finding finding = judge_gpus_flag(facts);
      CAPTURE(version_text(version), bits, finding.message);
      const bool is_silent = facts.has_amd_program && !has_shim;
      const bool has_route = facts.has_amd_program || (version >= Version{29, 3} && facts.cdi_works);
      CHECK((finding.level == Level::ok) == (has_route && !is_silent));
      CHECK((finding.level == Level::warning && contains(finding.message, "no GPU and no error")) == is_silent);
    }
  }
}

TEST_CASE("the package for --gpus is advised only with what makes it work") {
  GpusFlagFacts facts{.docker = {28, 5}, .instead = "use CDI"};
  CHECK(contains(judge_gpus_flag(facts).remedy, "rocport-amd-compat, run `rocport configure docker --default`"));
  facts.default_runtime = GpusFlagFacts::Runtime::shim;
  CHECK(contains(judge_gpus_flag(facts).remedy, "rocport-amd-compat, and restart Docker"));
}

}  // namespace rocport::cli
