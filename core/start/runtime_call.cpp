#include "core/start/runtime_call.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

namespace rocport::inline core {
namespace {

constexpr std::array<std::string_view, 7> kGlobalsWithValue = {"log",  "log-format", "log-level",     "root",
                                                               "criu", "rootless",   "cgroup-manager"};
constexpr std::array<std::string_view, 14> kCreateFlagsWithValue = {
    "b", "f", "bundle", "config", "console-socket", "pid-file", "pidfd-socket", "preserve-fds",
    // Only `restore` has these.
    "image-path", "work-path", "empty-ns", "manage-cgroups-mode", "lsm-profile", "lsm-mount-context"};

struct Flag {
  std::string_view name;
  std::string_view value;
};

// runc takes one dash or two before any name. crun takes any unambiguous start of a long name, and runs short flags
// and their value together, as in -db/bundle.
class FlagReader {
 public:
  explicit FlagReader(std::span<const std::string_view> words) : words_(words) {}

  bool done() const { return words_.empty(); }

  std::string_view take_word() {
    if (done()) return {};
    return std::exchange(words_, words_.subspan(1)).front();
  }

  std::optional<Flag> take_flag(std::span<const std::string_view> with_value) {
    if (done() || words_.front().size() < 2 || words_.front()[0] != '-') return std::nullopt;
    const bool is_long = words_.front()[1] == '-';
    const std::string_view word = take_word().substr(is_long ? 2 : 1);
    const std::string_view name = word.substr(0, word.find('='));
    auto known = std::ranges::find(with_value, name);
    if (known == with_value.end() && is_long && !name.empty()) {
      known = std::ranges::find_if(with_value, [&](std::string_view full) { return full.starts_with(name); });
    }
    if (known != with_value.end()) {
      return Flag{*known, name.size() < word.size() ? word.substr(name.size() + 1) : take_word()};
    }
    const std::size_t letter = is_long ? std::string_view::npos : word.find_first_not_of('d');
    if (letter != std::string_view::npos && std::ranges::count(with_value, word.substr(letter, 1)) != 0) {
      return Flag{word.substr(letter, 1), letter + 1 < word.size() ? word.substr(letter + 1) : take_word()};
    }
    return Flag{name};
  }

 private:
  std::span<const std::string_view> words_;
};

bool asks_for_help(const Flag& flag) {
  constexpr std::array<std::string_view, 7> names = {"h", "help", "?", "usage", "v", "V", "version"};
  return std::ranges::count(names, flag.name) != 0;
}

// crun also logs to "journald:" and "syslog:", which are no files.
std::string_view log_file_of(std::string_view target) {
  if (target.starts_with("journald:") || target.starts_with("syslog:")) return {};
  return target.starts_with("file:") ? target.substr(5) : target;
}

}  // namespace

RuntimeCall parse_runtime_call(const std::vector<std::string_view>& arguments) {
  RuntimeCall call;
  FlagReader reader(arguments);
  while (const auto flag = reader.take_flag(kGlobalsWithValue)) {
    if (asks_for_help(*flag)) return call;
    if (flag->name == "log") call.log_file = log_file_of(flag->value);
    if (flag->name == "log-format") call.json_log = flag->value == "json";
  }
  const std::string_view verb = reader.take_word();
  if (verb != "create" && verb != "run" && verb != "restore") return call;
  while (!reader.done()) {
    // runc also takes flags after the id.
    const auto flag = reader.take_flag(kCreateFlagsWithValue);
    if (!flag) {
      call.container_id = reader.take_word();
    } else if (asks_for_help(*flag)) {
      return call;
    } else if (flag->name == "b" || flag->name == "bundle") {
      call.bundle = flag->value.empty() ? "." : flag->value;
    } else if (flag->name == "f" || flag->name == "config") {
      call.config = flag->value;
    }
  }
  (verb == "restore" ? call.restores : call.creates) = !call.container_id.empty();
  return call;
}

}  // namespace rocport::core
