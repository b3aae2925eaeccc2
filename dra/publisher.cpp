#include "dra/publisher.hpp"

#include "core/sys/back_off.hpp"
#include "core/sys/output.hpp"
#include "dra/hold_lock.hpp"
#include "dra/slice_writer.hpp"
#include "kube/api/informer.hpp"
#include "kube/resource_slices.hpp"

namespace rocport::dra {
namespace {

// Each list also shows whether the cluster has been upgraded.
constexpr std::chrono::minutes kRelistInterval{10};
// Whoever undoes each of our writes at once must not get thousands of them.
constexpr std::chrono::milliseconds kShortestPause{250};

}  // namespace

struct Publisher::Link {
  Link(const kube::ApiAccess& given, const std::string& node_name)
      : access(given), api(given), writer(api, node_name) {}

  kube::ApiAccess access;
  kube::ApiClient api;
  SliceWriter writer;
  std::optional<kube::Informer> informer;
  std::optional<Publication> published;
};

Publisher::Publisher(std::string node_name, std::string lock_path, AccessReader read_access)
    : node_name_(std::move(node_name)),
      lock_path_(std::move(lock_path)),
      read_access_(std::move(read_access)),
      thread_([this] { run(); }) {}

Publisher::~Publisher() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    if (link_) link_->api.stop();
  }
  changed_.notify_all();
  thread_.join();
}

void Publisher::desire(std::shared_ptr<const NodeState> state) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_desire_, true) && !state && !work_.state) return;
  work_.state = std::move(state);
  work_.is_due = true;
  changed_.notify_all();
}

Publication Publisher::outcome() const {
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

void Publisher::notice(bool Work::*news) {
  const std::scoped_lock lock(mutex_);
  work_.*news = work_.is_due = true;
  changed_.notify_all();
}

void Publisher::follow_credentials() {
  const kube::ApiAccess access = read_access_();
  if (link_ && link_->access == access) return;
  auto link = std::make_unique<Link>(access, node_name_);
  const std::scoped_lock lock(mutex_);
  if (stopping_) link->api.stop();
  // The old one ends after the mutex is free, which its informer may be waiting for.
  link_.swap(link);
}

Publication Publisher::attempt(const Work& work) {
  if (!hold_lock(lock_, lock_path_)) {
    if (link_) link_->published.reset();
    return {"Another rocport-dra publishes the ResourceSlices", true};
  }
  follow_credentials();
  Link& link = *link_;
  if (work.server_failed) link.writer.doubt_features();
  if (!work.state) {
    link.writer.remove_all();
    return {"The ResourceSlices are removed", true};
  }
  if (link.published && !work.slices_changed && !work.server_failed && link.writer.has_written(*work.state)) {
    return *link.published;
  }
  link.published.reset();
  const Offer offer = link.writer.write(*work.state);
  if (!link.informer) {
    const auto look_again = [this] { notice(&Work::slices_changed); };
    link.informer.emplace(link.api,
                          kube::Collection{.name = "ResourceSlices of this node",
                                           .path = kube::slices_path(node_name_),
                                           .on_change = [look_again](const Json&, bool) { look_again(); },
                                           .before_list = [] {},
                                           .after_list = look_again,
                                           .after_failure = [this] { notice(&Work::server_failed); }},
                          kRelistInterval);
  }
  for (const std::string& note : offer.notes) {
    if (!notes_.contains(note)) log_line(note);
  }
  notes_ = offer.notes;
  const auto is_untainted = [](const Json& device) { return !device.contains("taints"); };
  return link.published.emplace(
      Publication{fmt::format("{}: {} of {} GPUs on offer", kube::kDraDriver,
                              std::ranges::count_if(offer.devices, is_untainted), work.state->snapshot->gpus.size()),
                  true, offer.awaited});
}

void Publisher::run() {
  BackOff pauses(kShortestPause, std::chrono::seconds(8));
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || work_.is_due; });
    if (stopping_) return;
    const Work work = std::exchange(work_, {work_.state});
    lock.unlock();
    Publication outcome;
    try {
      outcome = attempt(work);
      pauses.reset();
    } catch (const std::exception& error) {
      outcome = {fmt::format("Cannot publish the ResourceSlices: {}", error.what())};
    }
    lock.lock();
    if (stopping_) return;
    if (!work.state && outcome.summary != outcome_.summary) log_line(outcome.summary);
    // While another driver has the lock, a driver that offers waits for its turn.
    work_.is_due |= !outcome.is_good || (work.state && !lock_);
    if (!work.state && outcome.is_good) {
      std::unique_ptr<Link> ended = std::move(link_);
      lock_ = {};
      lock.unlock();
      ended.reset();
      lock.lock();
      work_.is_due = work_.state != nullptr;
    }
    outcome_ = std::move(outcome);
    changed_.wait_for(lock, pauses.next(), [this] { return stopping_; });
  }
}

}  // namespace rocport::dra
