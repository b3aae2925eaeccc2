#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Other programs, for `rocport`'s commands. The shim and the hook start no helper.
namespace rocport::inline core {

constexpr std::string_view kSystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The executable that an absolute path, or a name in the standard system folders, stands for. PATH plays no part.
std::optional<std::string> find_system_program(std::string_view name);

struct Finished {
  bool succeeded = false;
  std::string output;
  // Standard error, or why the program did not start or finish. Not empty after a failure.
  std::string errors;
};

// Runs a program with no input, and of our environment only HOME and XDG_RUNTIME_DIR. It is killed at the timeout.
Finished run_subprocess(std::vector<std::string> arguments, std::chrono::seconds timeout);

// As argv and envp. The pointers lead into `words`.
std::vector<char*> null_terminated(std::vector<std::string>& words);

}  // namespace rocport::core
