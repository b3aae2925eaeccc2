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
                      books.damaged_ledgers(),           books.lost_holdings(),         books.has_stalled()};
  status.unwritten.behind = !books.is_current();
  if (books.is_current()) status.unwritten.watches = books.tracker().state().watches;
  std::erase_if(status.intervals, [](const usage::UsageInterval& each) {
    return each.ending != usage::Ending::open || each.waived || (!each.listed && each.run.empty());
  });
  return status;
}

}  // namespace

LedgerThread::LedgerThread(HostPaths paths, std::string node)
    : paths_(std::move(paths)), node_(std::move(node)), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) fail_errno("cannot start the ledger's thread");
  thread_ = std::jthread([this] { work(); });
}

LedgerThread::~LedgerThread() {
  send([](Input& input) { input.stop = true; });
}

void LedgerThread::set_gpus(std::optional<usage::BilledGpus> gpus) {
  send([&](Input& input) {
    input.started = true;
    if (gpus) input.gpus = std::move(gpus);
  });
}

void LedgerThread::set_busy(BusyGpus busy) {
  const std::lock_guard lock(mutex_);
  input_.busy = std::move(busy);
}

void LedgerThread::expect_kubelet() {
  const std::lock_guard lock(mutex_);
  input_.expects_kubelet = true;
}

void LedgerThread::report_pods(KubeletAnswer answer) {
  send([&](Input& input) {
    if (input.answers.size() == kMostWaitingAnswers) input.answers.pop_back();
    input.answers.push_back(std::move(answer));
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
  std::vector<KubeletAnswer> answers = std::exchange(input_.answers, {});
  Input input = input_;
  input.answers = std::move(answers);
  return input;
}

void LedgerThread::work() {
  std::optional<LedgerWriter> books;
  LogOnce trouble;
  while (true) {
    const Input input = receive();
    try {
      if (input.started) {
        if (!books) books.emplace(paths_, node_);
        if (input.gpus) books->tracker().set_gpus(*input.gpus);
        if (input.expects_kubelet) books->tracker().expect_kubelet();
        books->tracker().set_busy(input.busy);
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
