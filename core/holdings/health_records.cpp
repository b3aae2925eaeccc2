#include "core/holdings/health_records.hpp"

#include <cerrno>

#include "core/holdings/node_records.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/child.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"

namespace rocport::inline core {
namespace {

constexpr std::chrono::seconds kCardPatience{2};

std::string signs_path(const HostPaths& paths, const std::string& address) {
  return fmt::format("{}/health/{}", paths.node_records(), address);
}

std::string accepted_path(const HostPaths& paths, const std::string& address) {
  return fmt::format("{}/accepted/{}", paths.node_records(), address);
}

// A driver that is loaded again makes a new folder.
Json ras_folder_id(const HostPaths& paths, const std::string& address) {
  const auto status = status_of(paths.pci_device(address) + "/ras");
  return status ? Json(status->st_ino) : Json();
}

Json time_json(const std::optional<SignTime>& time) {
  return time ? Json(time->time_since_epoch().count()) : Json();
}

std::optional<SignTime> time_member(const Json& object, std::string_view key) {
  const auto count = whole_number<SignTime::rep>(member(object, key));
  return count ? std::optional(SignTime(SignTime::duration(*count))) : std::nullopt;
}

std::string signs_text(const CardSigns& signs) {
  Json record;
  for (const auto& [file, errors] : signs.errors.blocks) {
    Json& entry = record["blocks"][file];
    entry["block"] = errors.block;
    entry["ce"] = or_null(errors.corrected);
    entry["ue"] = or_null(errors.uncorrected);
    entry["de"] = or_null(errors.deferred);
  }
  record["bad_pages"] = or_null(signs.errors.bad_pages);
  record["files"] = signs.errors.files;
  record["read_at"] = time_json(signs.errors.read_at);
  record["has_answered"] = signs.answers.has_answered;
  record["error"] = signs.answers.error;
  record["failing_since"] = time_json(signs.answers.failing_since);
  record["asked_at"] = time_json(signs.answers.asked_at);
  return dump_json(record);
}

CardSigns signs_in(const Json& record) {
  CardSigns signs{{.bad_pages = number_member(record, "bad_pages"),
                   .files = number_member(record, "files").value_or(0),
                   .read_at = time_member(record, "read_at")},
                  {.has_answered = member(record, "has_answered") == true,
                   .error = static_cast<int>(number_member(record, "error").value_or(0)),
                   .failing_since = time_member(record, "failing_since"),
                   .asked_at = time_member(record, "asked_at")}};
  for (const auto& each : member(record, "blocks").items()) {
    const Json& entry = each.value();
    signs.errors.blocks[each.key()] = {std::string(text_member(entry, "block")), number_member(entry, "ce"),
                                       number_member(entry, "ue"), number_member(entry, "de")};
  }
  return signs;
}

std::string why_unfit(const HostPaths& paths, const std::string& address, Recount recount) {
  const CardSigns recalled = recall_signs(paths, address);
  const SignTime now = SignTime::clock::now();
  const CardSigns signs = read_signs(paths.pci_device(address), recalled, now, recount);
  record_signs(paths, address, recalled, signs);
  const Health health = judge_card(address, signs, now);
  return health.healthy() && signs.answers.error != 0 ? "it does not answer, as during a reset" : health.reason;
}

}  // namespace

CardSigns recall_signs(const HostPaths& paths, const std::string& address, CardSigns known) {
  const CardSigns recorded = signs_in(read_node_record(signs_path(paths, address)));
  // A time to come is of a clock that is not ours, and would put off our own reads.
  const SignTime now = SignTime::clock::now();
  const auto is_newer = [&](const auto& theirs, const auto& ours) { return theirs > ours && theirs <= now; };
  if (is_newer(recorded.errors.read_at, known.errors.read_at)) known.errors = recorded.errors;
  if (is_newer(recorded.answers.asked_at, known.answers.asked_at)) known.answers = recorded.answers;

  known.accepted.clear();
  const Json accepted = read_node_record(accepted_path(paths, address));
  if (accepted.is_null() || member(accepted, "folder") != ras_folder_id(paths, address)) return known;
  const Json& counts = member(accepted, "uncorrected");
  for (const auto& each : counts.items()) known.accepted[each.key()] = number_member(counts, each.key()).value_or(0);
  return known;
}

void record_signs(const HostPaths& paths, const std::string& address, const CardSigns& recalled,
                  const CardSigns& signs) {
  // That it was asked once more, with the same outcome, is news only every so often.
  Answers before = recalled.answers;
  const auto period = [](const Answers& each) {
    return each.asked_at.value_or(SignTime()).time_since_epoch() / kCountingInterval;
  };
  if (period(before) == period(signs.answers)) before.asked_at = signs.answers.asked_at;
  if (signs.errors == recalled.errors && signs.answers == before) return;
  write_node_record(signs_path(paths, address), signs_text(signs));
}

void accept_errors(const HostPaths& paths, const std::string& address, const ErrorCounts& errors) {
  Json record;
  record["folder"] = ras_folder_id(paths, address);
  for (const auto& [file, block] : errors.blocks) {
    if (block.uncorrected > 0U) record["uncorrected"][file] = or_null(block.uncorrected);
  }
  const std::string path = accepted_path(paths, address);
  make_directories(parent_of(path));
  write_atomically(path, dump_json(record), {.keep_attributes = false, .durable = false});
}

std::map<std::string, std::string> find_unfit_cards(const HostPaths& paths, const std::set<std::string>& cards,
                                                    const std::set<std::string>& at_work) {
  std::map<std::string, std::string> unfit;
  for (const std::string& address : cards) {
    const ChildResult result = run_in_child(kCardPatience, [&](const Progress& /*progress*/) {
      return ChildAnswer{why_unfit(paths, address, at_work.contains(address) ? Recount::when_due : Recount::now)};
    });
    if (!result.answer) {
      const CardSigns recalled = recall_signs(paths, address);
      record_signs(paths, address, recalled,
                   {recalled.errors, with_answer(recalled.answers, EBUSY, SignTime::clock::now())});
      unfit[address] = "reads of its files hang; see the kernel log";
    } else if (!result.answer->text.empty()) {
      unfit[address] = result.answer->text;
    }
  }
  return unfit;
}

}  // namespace rocport::core
