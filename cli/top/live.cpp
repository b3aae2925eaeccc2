#include "cli/top/live.hpp"

#include <algorithm>

#include "cli/top/sampler.hpp"
#include "cli/top/terminal.hpp"
#include "core/sys/errand.hpp"
#include "core/sys/error.hpp"

namespace rocport::cli {

bool run_live_view(std::chrono::milliseconds interval) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  // Samples are taken on another thread, so that the keys work while sysfs hangs.
  Errand<UseSample> errand;
  const std::unique_ptr<Terminal> terminal = Terminal::open();
  if (!terminal) return false;
  const auto sampler = std::make_shared<UseSampler>(HostPaths(), UseSampler::Source::watched_host);
  TopView view;
  for (Clock::time_point due = Clock::now();;) {
    if (errand.is_outstanding() || Clock::now() >= due) {
      if (!errand.is_outstanding()) due = Clock::now() + interval;
      try {
        if (auto sample = errand.run([sampler] { return sampler->take(); }, 200ms)) view.update(std::move(*sample));
      } catch (const Error& error) {
        view.set_warning(error.what());
      }
      if (errand.has_stalled()) view.set_warning("sysfs does not answer, so nothing is new; see the kernel log");
    }
    terminal->show(view.draw(terminal->canvas()));
    auto patience = std::max(0ms, std::chrono::ceil<std::chrono::milliseconds>(due - Clock::now()));
    if (errand.is_outstanding()) patience = errand.has_stalled() ? 1000ms : 200ms;
    const auto keys = terminal->wait(patience);
    if (!keys) return true;
    for (const Key key : *keys) view.press(key);
  }
}

}  // namespace rocport::cli
