#include "hook/plan/image_reader.hpp"

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "hook/confine.hpp"
#include "hook/fields.hpp"
#include "hook/plan/image_files.hpp"

namespace rocport::hook {
namespace {

constexpr std::size_t kMostHungPlaces = 3;
constexpr std::string_view kGroupsPlace = "the image's /etc/group";

// What is no file, such as /dev/null mounted there, holds no groups. That is an error only if the container names one.
std::string read_groups(const Image& image, const ContainerOptions& options) {
  const Fd found = image.find("/etc/group");
  const bool names_one =
      options.group_is_own && !parse_number(options.group) && lower_case(options.group) != "everyone";
  if (!found || (!names_one && !S_ISREG(status_of(found).st_mode))) return "";
  return read_image_file(found, "/etc/group").value_or("");
}

std::string trouble_of(const std::function<void()>& step) {
  try {
    step();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

ImageFindings read_image(const Image& image, const Container& container, const Grant& grant,
                         std::optional<RocmSearchTerms> terms, const HostPaths& paths) {
  bool wants_groups = !grant.needed.empty() && !grant.rootless;
  // Each attempt leaves out what an earlier one hung in.
  for (ImageFindings findings;;) {
    if (!wants_groups && !terms) return findings;
    ChildResult result = run_in_child(kPatience, [&](const Progress& progress) {
      enter_phase(Phase::image_reader);
      if (wants_groups) {
        progress(kGroupsPlace);
        findings.group_trouble =
            trouble_of([&] { findings.groups = wanted_groups(read_groups(image, grant.options), grant.options); });
      }
      if (terms) {
        progress("");
        findings.rocm_trouble = trouble_of(
            [&] { findings.rocm = choose_rocm(*terms, container, image, paths, progress, findings.fresh_scans); });
      }
      return ChildAnswer{encode_fields(findings), std::move(findings.rocm.loader_cache)};
    });
    if (result.answer) {
      findings = decode_fields<ImageFindings>(result.answer->text);
      findings.rocm.loader_cache = std::move(result.answer->attachment);
      return findings;
    }
    if (!terms || result.last_place == kGroupsPlace) {
      findings.group_trouble = describe_hung({std::string(kGroupsPlace)});
      wants_groups = false;
    } else if (result.last_place.empty()) {
      findings.rocm_trouble = describe_hung({"the container's root or one of its volumes"});
    } else if (terms->hung.push_back(result.last_place); terms->hung.size() == kMostHungPlaces) {
      findings.rocm_trouble = "the host's ROCm cannot be reached: " + describe_hung(terms->hung);
    }
    if (!findings.rocm_trouble.empty()) terms.reset();
  }
}

}  // namespace rocport::hook
