#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "agent/metrics/metrics.hpp"
#include "agent/tasks.hpp"
#include "http/server.hpp"

namespace rocport::agent {

// Answers scrapes from the latest state and the sensors' present values.
class Exporter {
 public:
  Exporter(HostPaths paths, const Tasks& tasks) : paths_(std::move(paths)), tasks_(tasks) {}

  void show(NodeState state) {
    const std::scoped_lock lock(state_mutex_);
    state_ = std::make_shared<const NodeState>(std::move(state));
  }

  http::HttpResponse scrape() {
    const std::scoped_lock lock(scrape_mutex_);
    const auto state = latest();
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = metrics_text(*state, read_cards(paths_, *state->node, reader_), tasks_.outcomes())};
  }

  std::shared_ptr<const NodeState> latest() {
    const std::scoped_lock lock(state_mutex_);
    return state_;
  }

 private:
  const HostPaths paths_;
  const Tasks& tasks_;
  std::mutex state_mutex_;
  std::shared_ptr<const NodeState> state_;
  std::mutex scrape_mutex_;
  SensorReader reader_;
};

}  // namespace rocport::agent
