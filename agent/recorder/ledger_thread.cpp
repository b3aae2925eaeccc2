#include "agent/recorder/ledger_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include "core/sys/error.hpp"

namespace rocport::agent {
namespace {

// Should the disk hang, the kubelet's answers must not pile up without end.
constexpr std::size_t kMostWaitingAnswers = 60;

LedgerStatus status_of_books(const LedgerWriter& books) {
  LedgerStatus status{books.tracker().state().intervals, books.tracker().gpu_seconds(), books.writable(),
                      books.damaged_ledgers()};
  std::erase_if(status.intervals, [](const usage::UsageInterval& each) {
    return each.ending != usage::Ending::open || (!each.listed && each.run.empty());
  });
  return status;
}

}  // namespace

LedgerThread::LedgerThread(HostPaths paths) : paths_(std::move(paths)), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) fail_errno("cannot start the ledger's thread");
  thread_ = std::jthread([this] { work(); });
}

LedgerThread::~LedgerThread() {
  send([](Input& input) { input.stop = true; });
}

void LedgerThread::set_gpus(usage::BilledGpus gpus) {
  send([&](Input& input) { input.gpus = std::move(gpus); });
}

void LedgerThread::report_pods(const std::vector<Assignment>& pods) {
  send([&](Input& input) {
    if (input.answers.size() == kMostWaitingAnswers) input.answers.pop_back();
    input.answers.push_back({pods, read_clocks()});
  });
}

LedgerStatus LedgerThread::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void LedgerThread::send(const std::function<void(Input&)>& change) {
  const std::lock_guard lock(mutex_);
  change(input_);
  eventfd_write(wake_.get(), 1);
}

LedgerThread::Input LedgerThread::receive() {
  const std::lock_guard lock(mutex_);
  eventfd_t ignored = 0;
  eventfd_read(wake_.get(), &ignored);
  return std::exchange(input_, {});
}

void LedgerThread::work() {
  std::optional<LedgerWriter> books;
  std::optional<usage::BilledGpus> gpus;
  LogOnce trouble;
  while (true) {
    Input input = receive();
    if (input.gpus) gpus = std::move(input.gpus);
    try {
      if (gpus) {
        if (!books) books.emplace(paths_);
        books->set_gpus(*gpus);
        books->do_round(input.answers, read_clocks(), input.stop);
      }
      trouble.clear();
    } catch (const std::exception& error) {
      trouble.say(fmt::format("GPU use is not being booked: {}", error.what()));
    }
    LedgerStatus status = books ? status_of_books(*books) : LedgerStatus();
    status.writable &= trouble.is_clear();
    {
      const std::lock_guard lock(mutex_);
      status_ = std::move(status);
    }
    if (input.stop) return;
    if (books) {
      books->wait(wake_);
    } else {
      pollfd wake{wake_.get(), POLLIN};
      poll(&wake, 1, 1000);
    }
  }
}

}  // namespace rocport::agent
