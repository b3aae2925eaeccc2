#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/health/findings.hpp"
#include "agent/notice.hpp"

namespace rocport::agent {

// Decides which findings are news. It touches no file and no clock; times are milliseconds since 1970.
//
// A fault is told at once if the last word was "healthy", so that word is never left standing wrongly. Any other change
// waits until it has lasted, once a card has made several events within the hour.
class HealthStory {
 public:
  // `saved` is the text() of an earlier agent, or empty. What makes no sense in it is left out.
  HealthStory(std::string_view saved, std::int64_t now_ms);

  // Call it for each change, and every few seconds.
  std::vector<Notice> follow(const std::vector<Finding>& findings, std::int64_t now_ms);

  // What has been told. Empty if there is nothing to remember.
  std::string text() const;

 private:
  // Of one card, for one pod or the Node.
  struct Chapter {
    std::string pod_uid;
    std::string told_faults;
    // When the events of the last hour were made.
    std::vector<std::int64_t> told_ms;
    std::string seen_faults;
    std::int64_t seen_since_ms = 0;
  };

  bool is_news(const Chapter& chapter, std::int64_t now_ms) const;

  std::map<std::string, Chapter> chapters_;
  std::int64_t started_ms_;
};

}  // namespace rocport::agent
