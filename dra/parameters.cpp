#include "dra/parameters.hpp"

#include <algorithm>

#include "core/config/settings.hpp"
#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "kube/prepared_claims.hpp"

namespace rocport::dra {
namespace {

constexpr std::size_t kLongestValue = 256;

// A whole number is as good as its text. Any other is not: YAML reads 6.10 as 6.1.
std::string word_of(const Json& value) {
  if (value.is_number_unsigned()) return dump_json(value);
  const std::string_view text = value.is_string() ? trim(value.get_ref<const std::string&>()) : "";
  return text.size() <= kLongestValue && printable(text) == text ? std::string(text) : "";
}

void read_parameter(const std::string& key, const Json& value, Parameters& parameters) {
  const std::string word = word_of(value);
  const auto require = [&](bool holds, std::string_view wanted) {
    if (holds) return;
    fail("{} is {}; use {}", key, quote(value.is_string() ? value.get<std::string>() : dump_json(value)), wanted);
  };
  if (key == "apiVersion") {
    require(word == "gpu.resource.amd.com/v1alpha1", "gpu.resource.amd.com/v1alpha1");
  } else if (key == "kind") {
    require(word == "GpuConfig", "GpuConfig");
  } else if (key == "rocm") {
    require(parse_rocm_request(word).has_value(), fmt::format("{}, in quotes", kRocmChoices));
    parameters.rocm = word;
  } else if (key == "group") {
    const bool is_number = word.find_first_not_of("-0123456789") == std::string::npos;
    require(is_number ? parse_number(word).value_or(UINT32_MAX) < UINT32_MAX : word.find_first_of(": ") == word.npos,
            "a group's name, a gid or \"everyone\"");
    parameters.group = word;
  } else if (key != "metadata") {
    fail("there is no parameter {}; did you mean {}?", quote(key),
         nearest_word(key.substr(0, kLongestValue), {"rocm", "group", "apiVersion", "kind"}));
  }
}

// An entry for "gpu" is also for its subrequest "gpu/large".
bool is_for(const Json& requests, std::string_view request) {
  return requests.empty() || std::ranges::any_of(requests, [&](const Json& name) {
           return name == request || name == request.substr(0, request.find('/'));
         });
}

}  // namespace

Parameters parameters_for(const Json& config, std::string_view request) {
  Parameters parameters;
  for (const Json& entry : config) {
    const Json& opaque = member(entry, "opaque");
    if (text_member(opaque, "driver") != kube::kDraDriver) continue;
    const Json& given = member(opaque, "parameters");
    Parameters merged = parameters;
    try {
      if (!given.is_object()) fail("they are no object; write them as {{rocm: \"host\", group: \"video\"}}");
      for (const auto& each : given.items()) read_parameter(each.key(), each.value(), merged);
    } catch (const Error& error) {
      fail("the parameters of its {} are wrong: {}",
           text_member(entry, "source") == "FromClass" ? "DeviceClass" : "config", error.what());
    }
    if (is_for(member(entry, "requests"), request)) parameters = std::move(merged);
  }
  return parameters;
}

}  // namespace rocport::dra
