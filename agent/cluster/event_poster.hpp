#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "agent/cluster_link.hpp"
#include "agent/health/story.hpp"
#include "core/sys/output.hpp"
#include "kube/api/client.hpp"

namespace rocport::agent {

// Posts events on a thread of its own, so that they and the node report never wait for each other. One that cannot be
// posted is tried again for as long as it would have been kept. Without credentials it does nothing, until they appear.
class EventPoster {
 public:
  EventPoster(const ClusterOptions& options, Tasks& tasks);
  ~EventPoster();

  void post(Notice notice);
  // Posts what is news in them.
  void show(std::vector<Finding> findings);

 private:
  struct Letter {
    Notice notice;
    std::int64_t time_ms = 0;
    // The same at each try, so that one whose answer was lost is not posted twice.
    std::string name;
  };
  struct Sighting {
    std::vector<Finding> findings;
    std::int64_t time_ms = 0;
  };

  void run();
  void follow_story(const std::deque<Sighting>& sightings);
  void enqueue(Notice notice, std::int64_t time_ms);
  std::shared_ptr<kube::ApiClient> connect();
  void send_all();
  void send(Letter& letter);
  void save_story();

  const ClusterOptions options_;
  Tasks& tasks_;
  // Guards the five below.
  std::mutex mutex_;
  bool stopping_ = false;
  std::deque<Letter> arrived_;
  std::deque<Sighting> sightings_;
  std::vector<Finding> latest_;
  std::shared_ptr<kube::ApiClient> client_;
  std::condition_variable news_;
  // The thread's own.
  std::deque<Letter> outbox_;
  std::optional<HealthStory> story_;
  std::string saved_story_;
  unsigned letters_ = 0;
  LogOnce saving_trouble_;
  std::thread thread_;
};

}  // namespace rocport::agent
