#include "core/host/health.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// Reading a sensor restarts the five seconds after which an idle GPU sleeps, so one that may sleep is asked rarely.
constexpr std::chrono::seconds kSleeperProbeInterval{30};
// A card that was last asked longer ago than this has nobody watching it.
constexpr std::chrono::seconds kLongestGap{90};

bool is_due(const std::optional<SignTime>& last, SignTime now, std::chrono::seconds interval) {
  return !last || now - *last >= interval;
}

bool is_reset_error(int error) {
  return error == EPERM || error == EBUSY;
}

bool counts_against_card(int error, bool has_answered) {
  // These are also how a chip says that it has no such sensor; older drivers use the second.
  if (error == EOPNOTSUPP || error == EINVAL) return has_answered;
  // These are the reader's own trouble.
  return error != 0 && error != ENOENT && error != EACCES && error != EMFILE && error != ENFILE && error != ENOMEM;
}

// Chips have either umc_err_count or aca_umc. Empty for any other file.
std::string block_of(std::string_view file) {
  constexpr std::string_view suffix = "_err_count";
  constexpr std::string_view prefix = "aca_";
  if (file.starts_with(prefix)) return std::string(file.substr(prefix.size()));
  return file.ends_with(suffix) ? std::string(file.substr(0, file.size() - suffix.size())) : "";
}

// During a reset a counter holds a sentence instead of "ue: N"; what it said before then stands.
void take_counts(BlockErrors& errors, std::string_view text) {
  for (std::string_view line : split(text, '\n')) {
    const std::string_view key = take_field(line, ':');
    const auto count = parse_number(trim(line));
    if (count && key == "ce") errors.corrected = count;
    if (count && key == "ue") errors.uncorrected = count;
    if (count && key == "de") errors.deferred = count;
  }
}

ErrorCounts recounted(const std::string& folder, const ErrorCounts& before, SignTime now, Recount recount) {
  ErrorCounts counts{.read_at = now};
  for (const std::string& file : list_directory(folder)) {
    const auto status = block_of(file).empty() ? std::nullopt : status_of(fmt::format("{}/{}", folder, file));
    if (!status) continue;
    counts.files = counts.files * 31 + status->st_ino;
    const auto known = before.blocks.find(file);
    counts.blocks[file] = known != before.blocks.end() ? known->second : BlockErrors{block_of(file)};
  }
  const bool is_wanted = recount == Recount::now || is_due(before.read_at, now, kCountingInterval);
  if (!is_wanted && counts.files == before.files) return before;
  for (auto& [file, errors] : counts.blocks) {
    take_counts(errors, read_attribute(fmt::format("{}/{}", folder, file)).value_or(""));
  }
  try {
    const auto pages = read_file_if_present(folder + "/gpu_vram_bad_pages", 16 * kMiB);
    if (pages) counts.bad_pages = std::ranges::count(*pages, '\n');
  } catch (const Error&) {
    counts.bad_pages = before.bad_pages;
  }
  return counts;
}

int sensor_error(const std::string& device) {
  const std::string path = device + "/gpu_busy_percent";
  return read_attribute(path) ? 0 : errno;
}

}  // namespace

bool refuses_sensor_reads(const std::string& device) {
  return is_reset_error(sensor_error(device));
}

std::string_view fault_name(Fault fault) {
  switch (fault) {
    case Fault::vanished:
      return "vanished";
    case Fault::uncorrectable_errors:
      return "uncorrectable_errors";
    case Fault::lasting_reset:
      return "lasting_reset";
    case Fault::failed_recovery:
      return "failed_recovery";
    case Fault::none:
      break;
  }
  return "none";
}

Answers with_answer(Answers before, int error, SignTime now) {
  Answers after{.has_answered = before.has_answered || error == 0, .asked_at = now};
  if (!counts_against_card(error, before.has_answered)) return after;
  after.error = error;
  // No reset fails a read like this, and with nobody watching there is no sign that it has only just begun.
  const bool is_old = !is_reset_error(error) && is_due(before.asked_at, now, kLongestGap);
  after.failing_since = std::min(before.failing_since.value_or(now), is_old ? now - kLastingReset : now);
  return after;
}

CardSigns read_signs(const std::string& device, CardSigns signs, SignTime now, Recount recount) {
  Answers& answers = signs.answers;
  const std::string power = read_attribute(device + "/power/runtime_status").value_or("active");
  if (power != "active" && power != "unsupported") {
    // A card that sleeps has done what it was told.
    answers = with_answer(answers, power == "error" ? EBUSY : ENOENT, now);
    return signs;
  }
  if (answers.error != 0 || recount == Recount::now || is_due(answers.asked_at, now, kSleeperProbeInterval) ||
      read_attribute(device + "/power/control") != "auto") {
    answers = with_answer(answers, sensor_error(device), now);
  }
  try {
    // Every request to a card that fails them waits for its timeout.
    if (answers.error == 0 || !signs.errors.read_at) {
      signs.errors = recounted(device + "/ras", signs.errors, now, recount);
    }
  } catch (const Error&) {
    // Missing data is no fault.
  }
  return signs;
}

Health judge_card(const std::string& address, const CardSigns& signs, SignTime now) {
  for (const auto& [file, errors] : signs.errors.blocks) {
    const std::uint64_t count = errors.uncorrected.value_or(0);
    const auto accepted = signs.accepted.find(file);
    const bool has_accepted = accepted != signs.accepted.end();
    if (count == 0 || (has_accepted && count == accepted->second)) continue;
    return {
        Fault::uncorrectable_errors,
        fmt::format("ras/{} counts {} uncorrectable errors{}; test the card, and if it is sound run `rocport "
                    "health accept {}`",
                    file, count, has_accepted ? fmt::format(", and {} were accepted", accepted->second) : "", address)};
  }
  const Answers& answers = signs.answers;
  if (!answers.failing_since || now - *answers.failing_since < kLastingReset) return {};
  if (is_reset_error(answers.error)) {
    return {Fault::lasting_reset, "it does not answer, as in a reset that does not end; see the kernel log"};
  }
  return {Fault::failed_recovery,
          fmt::format("its sensors fail ({}), as after a reset that has failed; see the kernel log, and reboot",
                      std::generic_category().message(answers.error))};
}

}  // namespace rocport::core
