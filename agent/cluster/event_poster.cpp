#include "agent/cluster/event_poster.hpp"

#include <unistd.h>

#include <set>

#include "agent/cluster/credentials.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/back_off.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::agent {
namespace {

// A node has at most a few hundred pods.
constexpr std::size_t kMostWaitingEvents = 2048;
constexpr std::size_t kMostSightings = 32;
constexpr std::int64_t kLongestDelayMs = 3'600'000;
// For what the story tells only after a time.
constexpr std::chrono::seconds kStoryInterval{5};

// It outlasts a reboot, since that is what ends most faults.
std::string story_path() {
  return HostPaths().state + "/health-events.json";
}

template <typename Item>
void add_bounded(std::deque<Item>& queue, Item item, std::size_t most) {
  if (queue.size() == most) queue.pop_front();
  queue.push_back(std::move(item));
}

std::string namespace_of(const Notice& notice) {
  return notice.holder.pod.empty() ? "default" : notice.holder.pod_namespace;
}

// `kubectl describe` finds a pod's events by its UID, and a node's by its name in that place.
Json involved_object(const Holder& holder, const std::string& node_name) {
  if (holder.pod.empty()) return {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", node_name}, {"uid", node_name}};
  Json pod = {{"apiVersion", "v1"},
              {"kind", "Pod"},
              {"namespace", holder.pod_namespace},
              {"name", holder.pod},
              {"uid", holder.pod_uid}};
  if (!holder.container.empty()) pod["fieldPath"] = fmt::format("spec.containers{{{}}}", holder.container);
  return pod;
}

// By a list, since that is the right which every account of the agent has. Empty if it is not to be learnt.
std::string find_pod_uid(kube::ApiClient& api, const Holder& pod, const std::string& node_name) try {
  const std::string selector = fmt::format("spec.nodeName={},metadata.name={}", node_name, pod.pod);
  const Json list = api.get(fmt::format("/api/v1/namespaces/{}/pods?fieldSelector={}",
                                        kube::url_encoded(pod.pod_namespace), kube::url_encoded(selector)));
  const Json& items = member(list, "items");
  return items.empty() ? "" : std::string(text_member(member(items.front(), "metadata"), "uid"));
} catch (const kube::ApiError& error) {
  if (error.status() != 403 && error.status() != 404) throw;
  return "";
}

// The event itself is at fault, or its namespace is gone.
bool is_final(const kube::ApiError& error) {
  return error.status() == 400 || error.status() == 404 || error.status() == 413 || error.status() == 422 ||
         contains(error.reason(), "is being terminated");
}

}  // namespace

EventPoster::EventPoster(const ClusterOptions& options, Tasks& tasks)
    : options_(options), tasks_(tasks), thread_([this] { run(); }) {}

EventPoster::~EventPoster() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  if (client_) client_->stop();
  news_.notify_one();
  lock.unlock();
  thread_.join();
}

void EventPoster::post(Notice notice) {
  const std::scoped_lock lock(mutex_);
  add_bounded(arrived_, {std::move(notice), read_clocks().wall_ms}, kMostWaitingEvents);
  news_.notify_one();
}

void EventPoster::show(std::vector<Finding> findings) {
  const std::scoped_lock lock(mutex_);
  if (findings == latest_) return;
  latest_ = findings;
  add_bounded(sightings_, {std::move(findings), read_clocks().wall_ms}, kMostSightings);
  news_.notify_one();
}

void EventPoster::run() {
  BackOff pauses(std::chrono::seconds(1), std::chrono::seconds(8));
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    std::deque<Letter> arrived = std::exchange(arrived_, {});
    std::deque<Sighting> sightings = std::exchange(sightings_, {});
    sightings.push_back({latest_, read_clocks().wall_ms});
    lock.unlock();
    if (has_credentials(options_)) {
      for (Letter& each : arrived) enqueue(std::move(each.notice), each.time_ms);
      follow_story(sightings);
      if (!outbox_.empty()) send_all();
      // Not before, so that a successor tells what we could not.
      if (outbox_.empty()) save_story();
    }
    lock.lock();
    // Events are rare, and the kubeconfig may have been mended by the next.
    client_.reset();
    if (outbox_.empty()) {
      pauses.reset();
      news_.wait_for(lock, kStoryInterval, [&] { return stopping_ || !arrived_.empty() || !sightings_.empty(); });
    } else {
      news_.wait_for(lock, pauses.next(), [&] { return stopping_; });
    }
  }
}

void EventPoster::follow_story(const std::deque<Sighting>& sightings) {
  if (!story_) {
    try {
      saved_story_ = read_file_if_present(story_path(), 4 * kMiB).value_or("");
    } catch (const Error& error) {
      log_event("{}; faults that last may be told again", error.what());
    }
    story_.emplace(saved_story_, read_clocks().wall_ms);
  }
  for (const Sighting& each : sightings) {
    for (Notice& notice : story_->follow(each.findings, each.time_ms)) enqueue(std::move(notice), each.time_ms);
  }
}

void EventPoster::save_story() {
  const std::string text = story_ ? story_->text() : "";
  if (text == saved_story_) return;
  try {
    if (text.empty()) {
      unlink(story_path().c_str());
    } else {
      make_directories(parent_of(story_path()));
      write_atomically(story_path(), text, {.mode = 0600, .durable = false});
    }
    saved_story_ = text;
    saving_trouble_.clear();
  } catch (const Error& error) {
    saving_trouble_.say(fmt::format("{}; after a restart, faults that last are told again", error.what()));
  }
}

void EventPoster::enqueue(Notice notice, std::int64_t time_ms) {
  const auto node = static_cast<std::uint32_t>(std::hash<std::string>()(options_.node_name));
  std::string name = fmt::format("{}{:x}{:08x}{:x}", notice.name_prefix, time_ms, node, letters_++);
  add_bounded(outbox_, {std::move(notice), time_ms, std::move(name)}, kMostWaitingEvents);
}

std::shared_ptr<kube::ApiClient> EventPoster::connect() {
  if (client_) return client_;
  auto client = std::make_shared<kube::ApiClient>(read_credentials(options_));
  const std::scoped_lock lock(mutex_);
  if (stopping_) client->stop();
  return client_ = std::move(client);
}

// A namespace that refuses events, as by a quota or a webhook, holds up no other.
void EventPoster::send_all() {
  const std::int64_t now_ms = read_clocks().wall_ms;
  std::erase_if(outbox_, [&](const Letter& each) { return now_ms - each.time_ms > kLongestDelayMs; });
  std::set<std::string> refusing;
  std::string trouble;
  for (auto letter = outbox_.begin(); letter != outbox_.end();) {
    const std::string place = namespace_of(letter->notice);
    try {
      if (!refusing.contains(place)) send(*letter);
    } catch (const std::exception& error) {
      if (trouble.empty()) trouble = error.what();
      const auto* refusal = dynamic_cast<const kube::ApiError*>(&error);
      if (refusal == nullptr || refusal->status() == 401 || refusal->status() == 429) break;
      refusing.insert(place);
    }
    letter = refusing.contains(place) ? std::next(letter) : outbox_.erase(letter);
  }
  tasks_.report("events", trouble);
}

void EventPoster::send(Letter& letter) {
  Notice& notice = letter.notice;
  const auto api = connect();
  if (!notice.holder.pod.empty() && notice.holder.pod_uid.empty()) {
    notice.holder.pod_uid = find_pod_uid(*api, notice.holder, options_.node_name);
  }
  const std::string time = utc_text(letter.time_ms / 1000 * 1000);
  try {
    api->create(fmt::format("/api/v1/namespaces/{}/events", kube::url_encoded(namespace_of(notice))),
                {{"metadata", {{"name", letter.name}}},
                 {"involvedObject", involved_object(notice.holder, options_.node_name)},
                 {"type", notice.is_warning ? "Warning" : "Normal"},
                 {"reason", notice.reason},
                 {"message", notice.message},
                 {"source", {{"component", "rocport-agent"}, {"host", options_.node_name}}},
                 {"count", 1},
                 {"firstTimestamp", time},
                 {"lastTimestamp", time}});
  } catch (const kube::ApiError& error) {
    if (error.status() == 409) return;
    if (!is_final(error)) throw;
    log_event("the event {} is dropped: {}", notice.reason, error.what());
  }
}

}  // namespace rocport::agent
