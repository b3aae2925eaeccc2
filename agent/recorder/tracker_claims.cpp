// The part of the Tracker that follows ResourceClaims.
#include <fmt/core.h>

#include <algorithm>

#include "agent/recorder/tracker.hpp"

namespace rocport::agent {
namespace {

// A container's run that is not known to be any grant's.
bool is_loose_run(const usage::UsageInterval& interval) {
  return interval.ending == usage::Ending::open && interval.is_nameless_pod() && !interval.waived;
}

// A UID or a container may become known, or unknown, while the pod lasts.
bool is_same_user(const Holder& one, const Holder& other) {
  const auto agree = [&](std::string Holder::*field) {
    return (one.*field).empty() || (other.*field).empty() || one.*field == other.*field;
  };
  return one.pod == other.pod && agree(&Holder::pod_uid) && agree(&Holder::container);
}

std::string claim_key(const ClaimedPart& part) {
  return fmt::format("{}/{}/{}", part.users.front().pod_namespace, part.claim, part.number);
}

}  // namespace

void Tracker::set_claims(const std::vector<ClaimedPart>& parts, Instant answered) {
  claims_ = parts;
  for (const ClaimedPart& part : parts) {
    const std::string key = claim_key(part);
    const auto found = std::ranges::find_if(state_.intervals, [&](const usage::UsageInterval& each) {
      return each.ending == usage::Ending::open && !each.waived && each.claim == key && each.gpu.name == part.gpu;
    });
    usage::UsageInterval* interval = found != state_.intervals.end() ? &*found : nullptr;
    const auto payer = std::ranges::find_if(part.users, [&](const Holder& user) {
      return interval != nullptr && is_same_user(user, interval->assignment.holder);
    });
    if (part.admin_access) {
      // It was booked while its record was missing.
      if (payer != part.users.end()) interval->waived = true;
      continue;
    }
    if (payer == part.users.end()) {
      interval = &open_claim(part, interval, answered);
      interval->claim = key;
    } else {
      Holder& holder = interval->assignment.holder;
      if (holder.pod_uid.empty()) holder.pod_uid = payer->pod_uid;
      if (holder.container.empty()) holder.container = payer->container;
    }
    if (part.portion) interval->set_portion(*part.portion);
    interval->other_pods.clear();
    for (const Holder& user : part.users) {
      if (user.pod != interval->assignment.holder.pod) interval->other_pods.insert(user.pod);
    }
    interval->listed = true;
    extend(*interval, answered);
  }
}

// The user that has been there longest pays, from the moment at which `last`, if any, ceases to.
usage::UsageInterval& Tracker::open_claim(const ClaimedPart& part, usage::UsageInterval* last, Instant answered) {
  const auto start_of = [&](const Holder& user) {
    if (last != nullptr && last->other_pods.contains(user.pod)) return last->until;
    Instant start = answered;
    for (const usage::UsageInterval& run : state_.intervals) {
      if (is_loose_run(run) && run.gpu.name == part.gpu && run.since.steady_ms < start.steady_ms &&
          !user.pod_uid.empty() && run.assignment.holder.pod_uid == user.pod_uid) {
        start = run.since;
      }
    }
    return start;
  };
  const Holder& payer = *std::ranges::min_element(part.users, {}, [&](auto& user) { return start_of(user).steady_ms; });
  Instant since = start_of(payer);
  std::optional<Portion> portion;
  if (last != nullptr) {
    if (last->end_witnessed || since.steady_ms < last->until.steady_ms) since = last->until;
    last->ending = last->end_witnessed ? usage::Ending::seen : usage::Ending::unseen;
    portion = last->assignment.portion;
  }
  usage::UsageInterval& interval = open_listed({payer, part.gpu}, since, answered);
  interval.set_portion(portion.value_or(interval.gpu.least_portion()));
  return interval;
}

// Without the API server's word, a user's UID is unknown or may be a namesake's. Any new run may then be that user's.
bool Tracker::is_run_of_claim(const usage::UsageInterval& run) const {
  const std::string& uid = run.assignment.holder.pod_uid;
  const bool may_guess = awaits_answer(run) && !pod_names_.contains(uid);
  return std::ranges::any_of(claims_, [&](const ClaimedPart& part) {
    return part.gpu == run.gpu.name && std::ranges::any_of(part.users, [&](const Holder& user) {
             return (!uid.empty() && user.pod_uid == uid) || (may_guess && !pod_names_.contains(user.pod_uid));
           });
  });
}

void Tracker::match_runs_to_claims() {
  std::set<std::pair<std::string, std::string>> running;
  for (usage::UsageInterval& run : state_.intervals) {
    if (is_loose_run(run) && is_run_of_claim(run)) run.waived = true;
    if (run.waived && !run.run.empty()) running.emplace(run.gpu.name, run.assignment.holder.pod_uid);
  }
  for (usage::UsageInterval& each : state_.intervals) {
    if (each.claim.empty() || !each.listed) continue;
    if (running.contains({each.gpu.name, each.assignment.holder.pod_uid})) extend(each, now_);
  }
}

}  // namespace rocport::agent
