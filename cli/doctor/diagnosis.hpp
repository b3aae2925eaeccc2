#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rocport::cli {

enum class Level {
  ok,
  note,     // a limit to know about
  warning,  // some ways of using a GPU fail, or the host is more open than it need be
  problem,  // something that should work does not
};

struct Finding {
  std::string check;
  Level level = Level::ok;
  std::string message;
  // Empty only for Level::ok.
  std::string remedy;
};

class Diagnosis {
 public:
  // Files what `examine` finds under `name`. An error that it throws is a problem, and stops no other check.
  void check(std::string_view name, const std::function<void()>& examine);

  void ok(std::string message) { add(Level::ok, std::move(message), ""); }
  void add(Level level, std::string message, std::string remedy);
  // For the reasons that the rest of rocport gives, which read "cause; remedy".
  void add_reason(Level level, const std::string& subject, std::string_view reason);

  // Says that all is well, unless the present check has found anything else to say.
  void ok_if_silent(std::string message);

  // Warnings and problems so far.
  std::size_t complaints() const;
  bool healthy() const;
  std::string text() const;
  std::string json() const;

 private:
  std::string check_;
  std::vector<Finding> findings_;
};

}  // namespace rocport::cli
