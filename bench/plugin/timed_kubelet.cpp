// Plays the kubelet for a device plugin and prints "name value" lines: times in milliseconds, memory in KiB.
// Python's gRPC would take longer over a call than the plugin does. Run it in a test host only.
//   timed-kubelet PLUGIN
#include <deviceplugin.grpc.pb.h>
#include <grpcpp/grpcpp.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <future>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport {
namespace {

namespace wire = ::v1beta1;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kFolder = "/var/lib/kubelet/device-plugins";

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void report_percentile(std::string_view name, std::vector<double> values, std::size_t percent) {
  std::ranges::sort(values);
  print(fmt::format("{} {}\n", name, values[values.size() * percent / 100]));
}

void expect_ok(const grpc::Status& status) {
  if (!status.ok()) fail("the plugin refused: {}", status.error_message());
}

class Kubelet final : public wire::Registration::Service {
 public:
  Kubelet() {
    make_directories(std::string(kFolder));
    for (const auto& entry : std::filesystem::directory_iterator(kFolder)) std::filesystem::remove(entry);
    server_ = grpc::ServerBuilder()
                  .AddListeningPort(fmt::format("unix:{}/kubelet.sock", kFolder), grpc::InsecureServerCredentials())
                  .RegisterService(this)
                  .BuildAndStart();
  }

  ~Kubelet() override {
    watching_.TryCancel();
    server_->Shutdown();
  }

  grpc::Status Register(grpc::ServerContext*, const wire::RegisterRequest* request, wire::Empty*) override {
    endpoint_.set_value(request->endpoint());
    return grpc::Status::OK;
  }

  // Returns once the plugin has registered and sent its first list.
  wire::ListAndWatchResponse await_devices() {
    std::future<std::string> endpoint = endpoint_.get_future();
    if (endpoint.wait_for(std::chrono::minutes(1)) != std::future_status::ready) fail("no plugin has registered");
    grpc::ChannelArguments own_connection;
    own_connection.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    plugin = wire::DevicePlugin::NewStub(grpc::CreateCustomChannel(fmt::format("unix:{}/{}", kFolder, endpoint.get()),
                                                                   grpc::InsecureChannelCredentials(), own_connection));
    stream_ = plugin->ListAndWatch(&watching_, wire::Empty());
    wire::ListAndWatchResponse list;
    if (!stream_->Read(&list)) fail("the plugin sent no list");
    return list;
  }

  std::unique_ptr<wire::DevicePlugin::Stub> plugin;

 private:
  std::promise<std::string> endpoint_;
  grpc::ClientContext watching_;
  std::unique_ptr<grpc::ClientReader<wire::ListAndWatchResponse>> stream_;
  std::unique_ptr<grpc::Server> server_;
};

class PluginProcess {
 public:
  explicit PluginProcess(char** command) {
    posix_spawn_file_actions_t to_log;
    posix_spawn_file_actions_init(&to_log);
    posix_spawn_file_actions_addopen(&to_log, STDERR_FILENO, "/tmp/plugin.log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    errno = posix_spawn(&pid_, command[0], &to_log, nullptr, command, environ);
    if (errno != 0) fail_errno("cannot run {}", command[0]);
    posix_spawn_file_actions_destroy(&to_log);
  }

  ~PluginProcess() {
    kill(pid_, SIGTERM);
    waitpid(pid_, nullptr, 0);
  }

  void report_resident(std::string_view name) const {
    const std::string memory = read_file(fmt::format("/proc/{}/smaps_rollup", pid_), kMiB);
    print(fmt::format("{} {}\n", name, std::stoul(memory.substr(memory.find("Rss:") + 4))));
  }

  double cpu_milliseconds() const {
    clockid_t clock{};
    timespec used{};
    if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &used) != 0) fail("the plugin has ended");
    return static_cast<double>(used.tv_sec) * 1e3 + static_cast<double>(used.tv_nsec) / 1e6;
  }

 private:
  pid_t pid_ = 0;
};

template <typename Action>
std::vector<double> time_each(int runs, const Action& action) {
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    const auto start = Clock::now();
    action(run);
    times.push_back(milliseconds_since(start));
  }
  return times;
}

void time_starts(char** command) {
  std::vector<double> times;
  for (int run = 0; run < 21; ++run) {
    std::filesystem::remove_all("/run/cdi");
    Kubelet kubelet;
    const auto start = Clock::now();
    const PluginProcess process(command);
    kubelet.await_devices();
    times.push_back(milliseconds_since(start));
  }
  report_percentile("start", times, 50);
}

void time_calls(Kubelet& kubelet, const PluginProcess& process) {
  const wire::ListAndWatchResponse list = kubelet.await_devices();
  wire::PreferredAllocationRequest wish;
  auto& container = *wish.add_container_requests();
  for (const wire::Device& device : list.devices()) container.add_available_ids(device.id());
  // A container gets at most one slice of each of the eight GPUs.
  const bool is_sliced = contains(list.devices(0).id(), "_slice");
  const int of_each_card = list.devices_size() / 8;
  container.set_allocation_size(is_sliced ? 4 : list.devices_size() / 2);
  const auto prefer = [&](int) {
    grpc::ClientContext context;
    wire::PreferredAllocationResponse reply;
    expect_ok(kubelet.plugin->GetPreferredAllocation(&context, wish, &reply));
  };
  report_percentile("prefer", time_each(200, prefer), 50);

  // Cards with different numbers of free partitions are not interchangeable, which is the most work for the search.
  container.clear_available_ids();
  for (int at = 0; at < list.devices_size(); ++at) {
    if (at % of_each_card * 8 / of_each_card <= at / of_each_card) container.add_available_ids(list.devices(at).id());
  }
  container.set_allocation_size(is_sliced ? 4 : container.available_ids_size() / 2);
  report_percentile("prefer_uneven", time_each(200, prefer), 50);

  const auto allocate = [&](int run) {
    grpc::ClientContext context;
    wire::AllocateRequest request;
    request.add_container_requests()->add_ids(list.devices(run % list.devices_size()).id());
    wire::AllocateResponse reply;
    expect_ok(kubelet.plugin->Allocate(&context, request, &reply));
  };
  time_each(1000, allocate);
  process.report_resident("resident_before");
  report_percentile("allocate_p99", time_each(100'000, allocate), 99);
  process.report_resident("resident_after");
}

void time_plugin(char** command) {
  time_starts(command);
  std::optional<Kubelet> kubelet(std::in_place);
  const PluginProcess process(command);
  time_calls(*kubelet, process);

  const double cpu_before = process.cpu_milliseconds();
  const auto idle_since = Clock::now();
  std::this_thread::sleep_for(std::chrono::seconds(10));
  print(fmt::format("idle_percent {}\n",
                    100 * (process.cpu_milliseconds() - cpu_before) / milliseconds_since(idle_since)));

  std::vector<double> returns;
  for (int run = 0; run < 21; ++run) {
    kubelet.reset();
    const auto start = Clock::now();
    kubelet.emplace().await_devices();
    returns.push_back(milliseconds_since(start));
  }
  report_percentile("return", returns, 50);
}

}  // namespace
}  // namespace rocport

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  // Otherwise gRPC would start and stop along with each kubelet, on the clock.
  grpc_init();
  try {
    rocport::time_plugin(argv + 1);
    return 0;
  } catch (const std::exception& error) {
    rocport::log_line(error.what());
    return 1;
  }
}
