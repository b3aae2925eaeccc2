#include "core/config/settings.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "core/sys/toml.hpp"

namespace rocport::inline core {
namespace {

// One table of the settings file, with messages that say where.
class Section {
 public:
  Section(const toml::table& table, std::string_view file, const std::vector<std::string_view>& known)
      : table_(table), file_(file) {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) != 0) continue;
      refuse(key.source(),
             fmt::format("unknown key {}; did you mean {}?", quote(key.str()), quote(nearest_word(key.str(), known))));
    }
  }

  template <typename Value>
  std::optional<Value> get(std::string_view key, std::string_view wanted) const {
    if (!table_.contains(key)) return std::nullopt;
    std::optional<Value> value = table_[key].value_exact<Value>();
    if (!value) refuse_value(key, wanted);
    return value;
  }

  bool flag(std::string_view key, bool otherwise) const { return get<bool>(key, "true or false").value_or(otherwise); }

  const toml::array& list(std::string_view key, toml::node_type type, std::string_view wanted) const {
    static const toml::array none;
    if (!table_.contains(key)) return none;
    const toml::array* items = table_[key].as_array();
    if (items == nullptr || (!items->empty() && !items->is_homogeneous(type))) refuse_value(key, wanted);
    return *items;
  }

  [[noreturn]] void refuse_value(std::string_view key, std::string_view wanted) const {
    refuse(table_.contains(key) ? table_.get(key)->source() : table_.source(),
           fmt::format("{} must be {}", key, wanted));
  }

 private:
  [[noreturn]] void refuse(const toml::source_region& where, const std::string& reason) const {
    fail("{}, line {}, column {}: {}", printable(file_), where.begin.line, where.begin.column, reason);
  }

  const toml::table& table_;
  std::string_view file_;
};

void parse_overrun_keys(const Section& section, Policy& policy) {
  const bool by_memory = policy.sharing == Sharing::memory;
  constexpr std::string_view an_action = R"("report" or "stop", in a pool with share = "memory")";
  if (const auto action = section.get<std::string>("on_overrun", an_action)) {
    if ((action != "report" && action != "stop") || !by_memory) section.refuse_value("on_overrun", an_action);
    policy.stops_overruns = action == "stop";
  }
  constexpr std::string_view a_grace = R"(a whole number from 1 to 86400, in a pool with share = "memory")";
  if (const auto grace = section.get<std::int64_t>("overrun_grace_seconds", a_grace)) {
    if (*grace < 1 || *grace > 86400 || !by_memory) section.refuse_value("overrun_grace_seconds", a_grace);
    policy.overrun_grace_seconds = *grace;
  }
}

Pool parse_pool(const toml::table& table, std::string_view file) {
  const Section section(table, file, {kPoolKeys.begin(), kPoolKeys.end()});
  Pool pool;
  constexpr std::string_view a_selector = "a selector in quotes, such as \"0,1\" or \"all\"";
  const auto gpus = section.get<std::string>("gpus", a_selector);
  if (!gpus) section.refuse_value("gpus", a_selector);
  try {
    pool.gpus = parse_selector(*gpus);
  } catch (const Error& error) {
    section.refuse_value("gpus", fmt::format("a selector: {}", error.what()));
  }
  if (pool.gpus.kind == Selector::Kind::any) section.refuse_value("gpus", "fixed GPUs, not any:N");

  constexpr std::string_view a_share = R"("memory", "time" or "none")";
  const std::string share = section.get<std::string>("share", a_share).value_or("none");
  if (share != "memory" && share != "time" && share != "none") section.refuse_value("share", a_share);
  const bool by_memory = share == "memory";
  const bool by_time = share == "time";
  if (by_memory || by_time) pool.policy.sharing = by_time ? Sharing::time : Sharing::memory;
  pool.policy.offered = section.flag("offer", true);
  pool.policy.exclusive = section.flag("exclusive", false);
  if (pool.policy.exclusive && share != "none") section.refuse_value("exclusive", "false in a shared pool");

  constexpr std::string_view a_reserve = "a whole number of GiB, in a pool with share = \"memory\"";
  if (const auto reserve = section.get<std::int64_t>("reserve_gib", a_reserve)) {
    if (*reserve < 0 || *reserve > 1 << 20 || !by_memory) section.refuse_value("reserve_gib", a_reserve);
    pool.policy.reserve_gib = *reserve;
  }

  const auto a_count = fmt::format("a whole number from 1 to {}, in a pool with share = \"time\"", kMostReplicas);
  const auto replicas = section.get<std::int64_t>("replicas", a_count);
  pool.policy.replicas = replicas.value_or(1);
  if (replicas.has_value() != by_time || (replicas && (*replicas < 1 || *replicas > kMostReplicas))) {
    section.refuse_value("replicas", a_count);
  }
  parse_overrun_keys(section, pool.policy);
  return pool;
}

bool is_absolute_path(std::string_view path) {
  return path.starts_with('/') && path.find('\0') == std::string_view::npos;
}

bool is_runtime_name(std::string_view runtime) {
  return is_absolute_path(runtime) || runtime.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

}  // namespace

std::optional<RocmRequest> parse_rocm_request(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "auto") return RocmRequest();
  if (word == "none") return RocmRequest{RocmRequest::Kind::none};
  Version version = leading_version(word);
  if (word != "host" && (version.empty() || version_text(version) != word)) return std::nullopt;
  return RocmRequest{RocmRequest::Kind::required, std::move(version)};
}

Settings parse_settings(std::string_view text, std::string_view name) {
  const toml::table table = parse_toml(text, name);
  const Section section(table, name, {kSettingsKeys.begin(), kSettingsKeys.end()});
  Settings settings;
  constexpr std::string_view a_runtime = "a program's name or absolute path, in quotes";
  settings.runtime = section.get<std::string>("runtime", a_runtime).value_or("");
  if (!is_runtime_name(settings.runtime)) section.refuse_value("runtime", a_runtime);
  settings.accept_variables = section.flag("accept_variables", settings.accept_variables);
  settings.card_nodes = section.flag("card_nodes", settings.card_nodes);
  settings.allow_memory_policy = section.flag("allow_memory_policy", settings.allow_memory_policy);

  const std::string a_rocm = fmt::format("{}, in quotes", kRocmChoices);
  const auto rocm = parse_rocm_request(section.get<std::string>("rocm", a_rocm).value_or("auto"));
  if (!rocm) section.refuse_value("rocm", a_rocm);
  settings.rocm = *rocm;
  constexpr std::string_view a_group = "a group's name, a gid or \"everyone\"";
  const auto gid = table["group"].value_exact<std::int64_t>();
  if (gid && (*gid < 0 || *gid >= UINT32_MAX)) section.refuse_value("group", a_group);
  settings.group = gid ? std::to_string(*gid) : trim(section.get<std::string>("group", a_group).value_or(""));

  constexpr std::string_view a_path = "an absolute path, in quotes";
  const auto hook_path = section.get<std::string>("hook_path", a_path);
  if (hook_path && !is_absolute_path(*hook_path)) section.refuse_value("hook_path", a_path);
  settings.hook_path = hook_path.value_or("");
  constexpr std::string_view an_api = R"("device-plugin" or "dra")";
  const std::string api = section.get<std::string>("kubernetes", an_api).value_or("device-plugin");
  if (api != "device-plugin" && api != "dra") section.refuse_value("kubernetes", an_api);
  if (api == "dra") settings.kubernetes = KubernetesApi::dra;
  constexpr std::string_view prefixes = "a list of absolute paths";
  for (const toml::node& prefix : section.list("rocm_prefixes", toml::node_type::string, prefixes)) {
    if (!is_absolute_path(prefix.as_string()->get())) section.refuse_value("rocm_prefixes", prefixes);
    settings.rocm_prefixes.push_back(prefix.as_string()->get());
  }
  for (const toml::node& pool : section.list("pool", toml::node_type::table, "written as [[pool]]")) {
    settings.pools.push_back(parse_pool(*pool.as_table(), name));
  }
  return settings;
}

Settings read_settings(const std::string& path) {
  const std::optional<std::string> text = read_file_if_present(path, kLargestSettings);
  return text ? parse_settings(*text, path) : Settings();
}

std::string salvage_runtime(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = take_field(text, '\n');
    if (!contains(line, "runtime")) continue;
    try {
      std::string runtime = parse_toml(trim(line), "")["runtime"].value_or("");
      if (!runtime.empty() && is_runtime_name(runtime)) return runtime;
    } catch (const Error&) {
      continue;  // the broken line, or one of them
    }
  }
  return "";
}

}  // namespace rocport::core
