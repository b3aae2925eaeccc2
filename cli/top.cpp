#include <unistd.h>

#include <cmath>

#include "cli/commands.hpp"
#include "cli/top/live.hpp"
#include "cli/top/report.hpp"
#include "cli/top/sampler.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

struct TopOptions {
  bool once = false;
  bool json = false;
  double interval = 2;
};

void run_top(const TopOptions& options) {
  // Written so that NaN fails it.
  const bool is_in_range = options.interval >= 0.1 && options.interval <= 3600;
  if (!is_in_range) throw UsageError("--interval must be from 0.1 to 3600 seconds");
  if (!options.once && !options.json && isatty(STDOUT_FILENO) != 0) {
    if (run_live_view(std::chrono::milliseconds(std::lround(options.interval * 1000)))) return;
    const char* name = std::getenv("TERM");
    log_event("this host cannot draw on the terminal {}, so here is one sample; try TERM=xterm-256color",
              quote(name != nullptr ? name : ""));
  }
  const UseSample sample = sample_host();
  for (const std::string& trouble : sample.troubles) log_line(trouble);
  print(options.json ? sample_json(sample) : sample_text(sample));
}

}  // namespace

void define_top(CLI::App& command) {
  static TopOptions options;
  command.add_flag("--once", options.once, "Print one sample as plain text");
  command.add_flag("--json", options.json, "Print one sample as JSON");
  command.add_option("--interval", options.interval, "Seconds between the live view's samples")->capture_default_str();
  command.callback([] { run_top(options); });
}

}  // namespace rocport::cli
