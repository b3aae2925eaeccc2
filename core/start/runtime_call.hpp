#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rocport::inline core {

// What rocport needs from a runc or crun command line.
struct RuntimeCall {
  // `create` or `run`, and no call for help.
  bool creates = false;
  // The same for `restore`, which makes a container from a checkpoint.
  bool restores = false;
  std::string bundle = ".";
  // crun's --config.
  std::string config;
  std::string container_id;
  std::string log_file;
  bool json_log = false;
};

// Never fails: judging the line is the real runtime's job. `arguments` leaves out the program's name.
RuntimeCall parse_runtime_call(const std::vector<std::string_view>& arguments);

}  // namespace rocport::core
