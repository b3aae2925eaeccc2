#include "core/grant/request.hpp"

#include <algorithm>

#include "core/grant/pod.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

struct RequestKey {
  std::string_view annotation;
  std::string_view variable;
};

constexpr RequestKey kGpusKey{"rocport.gpus", "AMD_VISIBLE_DEVICES"};
constexpr RequestKey kRocmKey{"rocport.rocm", "ROCPORT_ROCM"};
constexpr RequestKey kGroupKey{"rocport.group", "ROCPORT_GROUP"};
constexpr RequestKey kOwnerKey{"rocport.owner", "ROCPORT_OWNER"};
constexpr std::size_t kMostMisspelt = 8;

// An annotation outranks its variable, even when it is empty.
std::string_view requested(const Container& container, const RequestKey& key, bool accept_variables) {
  if (container.annotations.contains(key.annotation)) return trim(container.annotation(key.annotation));
  return accept_variables ? trim(container.variable(key.variable)) : "";
}

std::string as_written(const Container& container, const RequestKey& key) {
  return fmt::format("{}={}", container.annotations.contains(key.annotation) ? key.annotation : key.variable,
                     quote(requested(container, key, true)));
}

// Every annotation under "rocport." is ours. Variables that start as ours do may be another program's.
void add_misspelt(std::vector<std::string>& notes, const Container& container) {
  const auto check = [&](std::string_view name, std::string_view RequestKey::*spelling, bool is_ours) {
    if (notes.size() >= kMostMisspelt || (!is_ours && name.size() > 32)) return;
    const std::array known = {kGpusKey.*spelling, kRocmKey.*spelling, kGroupKey.*spelling, kOwnerKey.*spelling};
    const auto nearest = std::ranges::min(known, {}, [&](auto key) { return edit_distance(name.substr(0, 64), key); });
    if (name == nearest || (!is_ours && edit_distance(name, nearest) > 2)) return;
    notes.push_back(fmt::format("{} is ignored: there is no such request; did you mean {}?", quote(name), nearest));
  };
  for (const auto& [name, value] : container.annotations) {
    if (name.starts_with("rocport")) check(name, &RequestKey::annotation, name.starts_with("rocport."));
  }
  for (const auto& [name, value] : container.variables) {
    if (starts_with_any(name, {"AMD_", "ROCPORT_"})) check(name, &RequestKey::variable, false);
  }
}

}  // namespace

std::string_view selector_text(const Container& container, bool accept_variables) {
  const std::string_view text = requested(container, kGpusKey, accept_variables);
  return asks_for_nothing(text) || is_kubernetes(container) ? "" : text;
}

bool asks_for_rocm(const Container& container, bool accept_variables) {
  const auto request = parse_rocm_request(requested(container, kRocmKey, accept_variables));
  return request && request->kind == RocmRequest::Kind::required && !is_kubernetes(container);
}

bool makes_request(const Container& container, bool accept_variables) {
  return container.is_served() || !selector_text(container, accept_variables).empty() ||
         asks_for_rocm(container, accept_variables);
}

std::string_view owner_text(const Container& container, bool accept_variables) {
  const std::string_view text = requested(container, kOwnerKey, accept_variables);
  return text.empty() || is_kubernetes(container) ? "" : text;
}

ContainerOptions read_group_option(const Container& container, const Settings& settings) {
  const std::string_view group = requested(container, kGroupKey, settings.accept_variables);
  return {.rocm = {RocmRequest::Kind::none},
          .group = std::string(group.empty() ? settings.group : group),
          .group_is_own = !group.empty()};
}

ContainerOptions read_options(const Container& container, const Settings& settings) {
  const std::string_view text = requested(container, kRocmKey, settings.accept_variables);
  const std::optional<RocmRequest> rocm = text.empty() ? settings.rocm : parse_rocm_request(text);
  if (!rocm) fail("rocport.rocm is {}; use {}", quote(text), kRocmChoices);
  ContainerOptions options = read_group_option(container, settings);
  options.rocm = *rocm;
  options.rocm_is_own = !text.empty();
  return options;
}

std::vector<std::string> ignored_requests(const Container& container, bool accept_variables, bool has_gpus) {
  std::vector<std::string> notes;
  add_misspelt(notes, container);
  const auto ignore = [&](const RequestKey& key, std::string_view reason) {
    notes.push_back(fmt::format("{} is ignored: {}", as_written(container, key), reason));
  };
  const auto counts = [&](const RequestKey& key) { return !requested(container, key, accept_variables).empty(); };
  constexpr std::string_view variables_are_off = "this host's settings have accept_variables = false";

  if (!asks_for_nothing(requested(container, kGpusKey, true))) {
    if (is_kubernetes(container)) {
      ignore(kGpusKey, "this container bears the kubelet's marks, and a pod gets GPUs only through amd.com/gpu");
    } else if (!counts(kGpusKey)) {
      ignore(kGpusKey, variables_are_off);
    }
  }
  const std::string_view rocm_text = requested(container, kRocmKey, true);
  const std::optional<RocmRequest> rocm = parse_rocm_request(rocm_text);
  if (!rocm_text.empty() && (has_gpus || !rocm || rocm->kind == RocmRequest::Kind::required)) {
    if (!counts(kRocmKey)) {
      ignore(kRocmKey, variables_are_off);
    } else if (!has_gpus && !asks_for_rocm(container, accept_variables)) {
      ignore(kRocmKey, rocm ? "a pod gets ROCm only with a GPU" : fmt::format("use {}", kRocmChoices));
    }
  }
  if (has_gpus && !counts(kGroupKey) && !requested(container, kGroupKey, true).empty()) {
    ignore(kGroupKey, variables_are_off);
  }
  if (has_gpus && owner_text(container, accept_variables).empty() && !requested(container, kOwnerKey, true).empty()) {
    ignore(kOwnerKey, is_kubernetes(container)
                          ? "this container bears the kubelet's marks, and a pod is billed to its namespace"
                          : variables_are_off);
  }
  return notes;
}

}  // namespace rocport::core
