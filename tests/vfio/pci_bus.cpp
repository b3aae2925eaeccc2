// pci-bus PROGRAM [ARGUMENT...]
// Runs `rocport vfio`, and answers its writes to a simulated /sys/bus/pci as the kernel would. The program is static,
// so seccomp hands us its calls.
// In a device's folder, `native_driver` names the driver that matches its id. The file `fail-VERB-DRIVER` makes that
// step fail, and `interrupt` raises SIGINT once the device is unbound. Each change is appended to /sys/bus/pci/log.
// A GPU that leaves KFD makes /sys/bus/pci/kfd-lock, and opens of /dev/kfd then fail with the errno in that file;
// with `kfd-lock-passes` beside it, only the first does.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <future>
#include <optional>
#include <string>
#include <thread>

namespace {

namespace fs = std::filesystem;
constexpr const char* kBus = "/sys/bus/pci";

std::string word_in(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word == "(null)" ? "" : word;
}

bool change(pid_t caller, const std::string& verb, const std::string& address, const std::string& driver) {
  const fs::path device = fs::path(kBus) / "devices" / address;
  const fs::path folder = fs::path(kBus) / "drivers" / driver;
  if (driver.empty() || !exists(folder) || exists(device / ("fail-" + verb + "-" + driver))) return false;
  if (verb == "bind") {
    const std::string forced = word_in(device / "driver_override");
    if (is_symlink(device / "driver") || driver != (forced.empty() ? word_in(device / "native_driver") : forced)) {
      return false;
    }
    create_symlink(folder, device / "driver");
  } else {
    remove(device / "driver");
    if (exists(device / "interrupt")) kill(caller, SIGINT);
  }
  // KFD's nodes come and go with amdgpu: `kfd_node` holds this device's number.
  if (const std::string node = word_in(device / "kfd_node"); driver == "amdgpu" && !node.empty()) {
    const fs::path shown = "/sys/devices/virtual/kfd/kfd/topology/nodes/" + node;
    verb == "bind" ? rename(device / "node", shown) : rename(shown, device / "node");
    if (verb == "unbind") std::ofstream(fs::path(kBus) / "kfd-lock") << EINVAL;
  }
  std::ofstream(fs::path(kBus) / "log", std::ios::app) << verb << " " << address << " " << driver << "\n";
  return true;
}

std::string memory_of(pid_t caller, std::uint64_t place, std::size_t size) {
  std::string bytes(size, '\0');
  std::ifstream memory("/proc/" + std::to_string(caller) + "/mem");
  memory.seekg(static_cast<std::streamoff>(place)).read(bytes.data(), static_cast<std::streamsize>(size));
  return bytes;
}

// The call's result or its negated errno. Nothing leaves the call to the real kernel.
std::optional<int> answer(pid_t caller, const seccomp_data& call) {
  if (call.nr == SYS_openat) {
    const std::string error = word_in(fs::path(kBus) / "kfd-lock");
    if (error.empty() || memory_of(caller, call.args[1], 8) != "/dev/kfd") return std::nullopt;
    if (exists(fs::path(kBus) / "kfd-lock-passes")) remove(fs::path(kBus) / "kfd-lock");
    return -std::stoi(error);
  }
  std::error_code ignored;
  const fs::path file =
      fs::read_symlink("/proc/" + std::to_string(caller) + "/fd/" + std::to_string(call.args[0]), ignored);
  const std::string verb = file.filename();
  if (verb != "bind" && verb != "unbind" && verb != "drivers_probe") return std::nullopt;
  const std::string address = memory_of(caller, call.args[1], call.args[2] - 1);
  if (verb == "drivers_probe") {
    for (const auto& driver : fs::directory_iterator(fs::path(kBus) / "drivers")) {
      change(caller, "bind", address, driver.path().filename());
    }
  } else if (!change(caller, verb, address, file.parent_path().filename())) {
    return -ENODEV;
  }
  return static_cast<int>(call.args[2]);
}

[[noreturn]] void serve(int listener) {
  for (;;) {
    seccomp_notif request{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) continue;
    seccomp_notif_resp response{.id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (const auto result = answer(static_cast<pid_t>(request.pid), request.data)) {
      response = {.id = request.id, .val = *result, .error = std::min(*result, 0)};
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
  }
}

// Holds for this thread and the processes that it starts.
int intercept_calls() {
  std::array<sock_filter, 5> steps{
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 1, 0),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)}};
  const sock_fprog filter{steps.size(), steps.data()};
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter));
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::promise<int> listener;
  std::thread([ready = listener.get_future()]() mutable { serve(ready.get()); }).detach();
  const int descriptor = intercept_calls();
  if (descriptor < 0) {
    std::perror("seccomp");
    _exit(127);
  }
  listener.set_value(descriptor);
  const pid_t child = fork();
  if (child == 0) execvp(argv[1], argv + 1);
  int status = 0;
  if (child <= 0 || waitpid(child, &status, 0) != child) _exit(127);
  if (WIFSIGNALED(status)) raise(WTERMSIG(status));
  _exit(WEXITSTATUS(status));
}
