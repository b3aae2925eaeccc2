#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

// The signs that a card gives of its health, and the verdict on them.
namespace rocport::inline core {

enum class Fault { none, vanished, uncorrectable_errors, lasting_reset, failed_recovery };

// The enumerator's own name, fit for a metric's label.
std::string_view fault_name(Fault fault);

struct Health {
  Fault fault = Fault::none;
  // For people, with the remedy. Empty when healthy.
  std::string reason;

  bool healthy() const { return fault == Fault::none; }
};

// An ordinary reset is over well within this.
constexpr std::chrono::seconds kLastingReset{20};
// Each read of an error counter is a request to the card's firmware, or a walk over its registers.
constexpr std::chrono::seconds kCountingInterval{30};

// What one file of a card's ras folder says.
struct BlockErrors {
  // As "umc".
  std::string block;
  std::optional<std::uint64_t> corrected;
  std::optional<std::uint64_t> uncorrected;
  // Bad data that nothing has used yet. Its page is retired.
  std::optional<std::uint64_t> deferred;

  bool operator==(const BlockErrors&) const = default;
};

// The clock of these times is the same for every program of the host.
using SignTime = std::chrono::steady_clock::time_point;

struct ErrorCounts {
  // By the file's name.
  std::map<std::string, BlockErrors> blocks;
  std::optional<std::uint64_t> bad_pages;
  // Tells the counters of one load of the driver from those of the next, which are other files.
  std::uint64_t files = 0;
  std::optional<SignTime> read_at;

  bool operator==(const ErrorCounts&) const = default;
};

// The driver has no reset counter, but a card that is being reset, or was not brought back, fails sensor reads.
struct Answers {
  bool has_answered = false;
  // The errno of the last read, if it counts against the card. A read that hangs is EBUSY.
  int error = 0;
  std::optional<SignTime> failing_since;
  std::optional<SignTime> asked_at;

  bool operator==(const Answers&) const = default;
};

struct CardSigns {
  ErrorCounts errors;
  Answers answers;
  // By the file's name: the uncorrected errors that an operator has accepted.
  std::map<std::string, std::uint64_t> accepted;
};

// Whether the card refuses sensor reads now, as it does during a reset. `device` is its folder.
bool refuses_sensor_reads(const std::string& device);

// `before`, after a read of a sensor that ended with `error`, which is 0 for success.
Answers with_answer(Answers before, int error, SignTime now);

enum class Recount { when_due, now };

// Brings `signs` up to date. No card is woken or kept from sleeping, and what cannot be read stays as it was.
// It can hang for good.
CardSigns read_signs(const std::string& device, CardSigns signs, SignTime now, Recount recount);

// A fault ends when its sign does, and missing data is no fault.
Health judge_card(const std::string& address, const CardSigns& signs, SignTime now);

}  // namespace rocport::core
