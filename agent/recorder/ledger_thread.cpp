#include "agent/recorder/ledger_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <mutex>
#include <thread>

#include "agent/recorder/ledger_writer.hpp"
#include "core/sys/error.hpp"

namespace rocport::agent {
namespace {

// Should the disk hang, the kubelet's answers must not pile up without end.
constexpr std::size_t kMostWaitingAnswers = 60;

struct FeedInput {
  std::optional<usage::BilledGpus> gpus;
  std::vector<KubeletAnswer> answers;
  bool stop = false;
};

LedgerStatus status_of_books(const LedgerWriter& books) {
  LedgerStatus status{.gpu_seconds = books.tracker().gpu_seconds(),
                      .writable = books.writable(),
                      .damaged_ledgers = books.damaged_ledgers()};
  for (const usage::UsageInterval& interval : books.tracker().state().intervals) {
    if (interval.ending != usage::Ending::open || (!interval.listed && interval.run.empty())) continue;
    const double seconds = static_cast<double>(interval.until.steady_ms - interval.since.steady_ms) / 1000;
    status.holders.push_back({interval.gpu.name, interval.holder.pod_namespace, interval.holder.pod,
                              interval.holder.container, interval.kubernetes, interval.share_gib,
                              seconds * interval.fraction()});
  }
  return status;
}

}  // namespace

class LedgerThread::Worker {
 public:
  explicit Worker(HostPaths paths) : paths_(std::move(paths)), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!wake_) fail_errno("cannot start the ledger's thread");
    thread_ = std::jthread([this] { work(); });
  }

  ~Worker() {
    send([](FeedInput& input) { input.stop = true; });
  }

  template <typename Change>
  void send(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(input_);
    eventfd_write(wake_.get(), 1);
  }

  LedgerStatus status() const {
    const std::lock_guard lock(mutex_);
    return status_;
  }

 private:
  FeedInput receive() {
    const std::lock_guard lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(wake_.get(), &ignored);
    return std::exchange(input_, {});
  }

  void work() {
    std::optional<LedgerWriter> books;
    std::optional<usage::BilledGpus> gpus;
    std::string trouble;
    while (true) {
      FeedInput input = receive();
      if (input.gpus) gpus = std::move(input.gpus);
      try {
        if (gpus) {
          if (!books) books.emplace(paths_);
          books->set_gpus(*gpus);
          books->do_round(input.answers, read_clocks(), input.stop);
        }
        trouble.clear();
      } catch (const std::exception& error) {
        log_once(trouble, fmt::format("GPU use is not being booked: {}", error.what()));
      }
      publish(books ? status_of_books(*books) : LedgerStatus(), trouble.empty());
      if (input.stop) return;
      if (books) {
        books->wait(wake_);
      } else {
        pollfd wake{wake_.get(), POLLIN};
        poll(&wake, 1, 1000);
      }
    }
  }

  void publish(LedgerStatus status, bool booking) {
    status.writable &= booking;
    const std::lock_guard lock(mutex_);
    status_ = std::move(status);
  }

  HostPaths paths_;
  Fd wake_;
  mutable std::mutex mutex_;
  FeedInput input_;
  LedgerStatus status_;
  // Last, so that it is joined before the rest goes.
  std::jthread thread_;
};

LedgerThread::LedgerThread(const HostPaths& paths) : worker_(std::make_unique<Worker>(paths)) {}

LedgerThread::~LedgerThread() = default;

void LedgerThread::set_gpus(const Inventory& inventory, const Settings& settings) {
  usage::BilledGpus gpus = usage::billed_gpus(inventory, settings);
  worker_->send([&](FeedInput& input) { input.gpus = std::move(gpus); });
}

void LedgerThread::report_pods(const PodSnapshot& snapshot) {
  KubeletAnswer answer{.time = read_clocks()};
  for (const PodHolding& holding : snapshot.holdings) {
    answer.allocations.push_back(
        {{holding.pod_namespace, holding.pod, holding.pod_uid, holding.container}, holding.gpu, holding.share_gib});
  }
  worker_->send([&](FeedInput& input) {
    if (input.answers.size() == kMostWaitingAnswers) input.answers.pop_back();
    input.answers.push_back(std::move(answer));
  });
}

LedgerStatus LedgerThread::status() const {
  return worker_->status();
}

}  // namespace rocport::agent
