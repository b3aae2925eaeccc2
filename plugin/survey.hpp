#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/host/health.hpp"
#include "plugin/options.hpp"

namespace rocport::plugin {

// Works out what the node can offer now, and logs whatever is new since the last time.
class Survey {
 public:
  explicit Survey(const PluginOptions& options);

  // Every CDI name of the result is in the spec on disk. On the first call, settings or flags that do not suit the
  // node are an error. Later trouble is logged, and costs as little of the offer as it can.
  Resources take();

 private:
  void read_gpus();
  void reload_settings();
  void note_what_is_left_out();
  void log_health(const std::vector<WatchedGpu>& gpus);
  bool install_spec();
  // For a state that can last: one line when it begins.
  void note(const std::string& state);

  const PluginOptions& options_;
  bool started_ = false;
  Inventory inventory_;
  Settings settings_;
  HealthWatch health_;
  // The reason for each unhealthy GPU, by name.
  std::map<std::string, std::string> faults_;
  std::set<std::string> notes_;
  std::set<std::string> earlier_notes_;
};

}  // namespace rocport::plugin
