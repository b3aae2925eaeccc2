#include "cli/kubectl/cluster_usage.hpp"

#include <unistd.h>

#include <atomic>
#include <future>
#include <mutex>

#include "cli/kubectl/kubectl.hpp"
#include "cli/kubectl/roster.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"
#include "usage/answer.hpp"

namespace rocport::cli {
namespace {

constexpr int kIncomplete = 3;
// Enough that a few dead nodes, which each take 30 seconds, hold up no others.
constexpr std::size_t kNodesAtOnce = 16;
// The shortest that Kubernetes issues.
constexpr int kTokenSeconds = 600;

// One line that rewrites itself, and only on a terminal.
void show_progress(const std::string& text) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (on_terminal) write_all(STDERR_FILENO, "\r\x1b[K" + text, "standard error");
}

// RBAC stops the user, not a node, so the command ends rather than call every node silent.
class NotAllowed : public Error {
 public:
  using Error::Error;
};

// A connection that breaks is no fault of the node. One that timed out is not worth the wait again.
std::string with_retry(const std::function<std::string()>& request) {
  const auto begun = std::chrono::steady_clock::now();
  for (int attempt = 1;; ++attempt) {
    try {
      return request();
    } catch (const Error& error) {
      const bool answered = dynamic_cast<const kube::ApiError*>(&error) != nullptr;
      if (answered || attempt == 3 || std::chrono::steady_clock::now() - begun > std::chrono::seconds(10)) throw;
    }
  }
}

class Collector {
 public:
  Collector(kube::ApiClient& api, usage::UsageReport& report, usage::LedgerSet& files, usage::Coverage& coverage)
      : api_(api), report_(report), files_(files), coverage_(coverage) {}

  void ask_all(ExpectedNodes& nodes) {
    std::vector<ExpectedNodes::value_type*> waiting;
    for (auto& each : nodes) {
      if (each.second.address) waiting.push_back(&each);
    }
    std::atomic<std::size_t> next = 0;
    std::size_t done = 0;
    const auto work = [&] {
      for (std::size_t at = next++; at < waiting.size(); at = next++) {
        try {
          ask(waiting[at]->first, waiting[at]->second);
        } catch (...) {
          next = waiting.size();
          throw;
        }
        const std::scoped_lock lock(mutex_);
        show_progress(fmt::format("asked {} of {} nodes", ++done, waiting.size()));
      }
    };
    show_progress(fmt::format("asked 0 of {} nodes", waiting.size()));
    std::vector<std::future<void>> workers(std::min(kNodesAtOnce, waiting.size()));
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
    for (std::future<void>& worker : workers) worker.get();
  }

 private:
  // A node counts whole, or not at all.
  void ask(const std::string& name, ExpectedNode& node) {
    const kube::UsageAddress address = node.address.value_or(kube::UsageAddress());
    std::string text;
    std::string counted;
    std::optional<usage::UsageAnswer> answer;
    try {
      const std::string header = fmt::format("{}: {}", kube::kUsageTokenHeader, token_for(name, address));
      const std::string path = usage_path(name, address);
      const auto get = [&](const char* name_of_argument, const std::string& value) {
        return with_retry([&] {
          return api_.get_bytes(fmt::format("{}&{}={}", path, name_of_argument, kube::url_encoded(value)), header);
        });
      };
      text = get("by", report_.request().grouping.keys);
      answer.emplace(text, report_.request().grouping);
      if (const std::string boots = shared_boots(name, answer->head()); !boots.empty()) {
        counted = get("boots", boots);
      }
    } catch (const NotAllowed&) {
      throw;
    } catch (const kube::ApiError& error) {
      if (error.status() == 403 && contains(error.reason(), "/proxy\" in API group")) throw NotAllowed(error.reason());
      node.silence = error.reason();
      if (address.pod.empty() && contains(node.silence, "connection refused")) {
        node.silence += fmt::format("; its agent must run, with --listen=:{}", address.port);
      }
      return;
    } catch (const Error& error) {
      node.silence = error.what();
      return;
    }
    const std::scoped_lock lock(mutex_);
    usage::read_counted_answer(counted, files_);
    answer->add_to(report_.tallies());
    coverage_.add(answer->head().coverage);
    node.answered_ms = answer->head().now_ms;
    node.behind = answer->head().behind;
  }

  std::string token_for(const std::string& node, const kube::UsageAddress& address) {
    Json request;
    request["spec"] = {{"audiences", {kube::usage_audience(node)}}, {"expirationSeconds", kTokenSeconds}};
    const std::string path =
        fmt::format("/api/v1/namespaces/{}/serviceaccounts/{}/token", address.usage_namespace, address.account);
    try {
      return with_retry(
          [&] { return std::string(text_member(member(api_.create(path, request), "status"), "token")); });
    } catch (const kube::ApiError& error) {
      if (error.status() == 403) throw NotAllowed(error.reason());
      if (error.status() != 404) throw;
      fail("the service account {}/{} does not exist; apply usage-rbac.yaml", address.usage_namespace, address.account);
    }
  }

  std::string usage_path(const std::string& node, const kube::UsageAddress& address) const {
    const auto time = [](std::optional<std::int64_t> milliseconds) {
      return milliseconds ? kube::url_encoded(utc_text(*milliseconds)) : "";
    };
    const std::string target = address.pod.empty()
                                   ? "nodes/http:" + kube::url_encoded(node)
                                   : fmt::format("namespaces/{}/pods/{}", address.usage_namespace, address.pod);
    const usage::Period& period = report_.request().period;
    return fmt::format("/api/v1/{}:{}/proxy/usage?from={}&to={}", target, address.port, time(period.from_ms),
                       time(period.to_ms));
  }

  std::string shared_boots(const std::string& node, const usage::AnswerHead& head) {
    const std::scoped_lock lock(mutex_);
    return join(files_.add_live_ledger(node, head.boots), ",");
  }

  kube::ApiClient& api_;
  // Guards the three below.
  std::mutex mutex_;
  usage::UsageReport& report_;
  usage::LedgerSet& files_;
  usage::Coverage& coverage_;
};

ExpectedNodes ask_cluster(const ClusterUsageOptions& options, const std::vector<std::string>& kubectl_flags,
                          usage::UsageReport& report, usage::Coverage& coverage) {
  usage::LedgerSet files(options.ledgers);
  const KubectlProxy proxy(kubectl_flags);
  kube::ApiClient api(proxy.access());
  ExpectedNodes nodes = find_expected_nodes(api, options.usage_namespace);
  if (nodes.empty() && options.ledgers.empty()) fail("no node of this cluster has or had GPUs and a rocport agent");
  Collector(api, report, files, coverage).ask_all(nodes);
  files.scan(report.request(), report.tallies(), coverage);
  return nodes;
}

}  // namespace

void report_cluster_usage(const ClusterUsageOptions& options, const std::vector<std::string>& kubectl_flags) {
  usage::UsageReport report(options.request());
  usage::Coverage coverage;
  ExpectedNodes nodes;
  try {
    nodes = ask_cluster(options, kubectl_flags, report, coverage);
    report.finish();
  } catch (...) {
    show_progress("");
    throw;
  }
  show_progress("");
  const usage::Period& period = report.request().period;
  const std::vector<usage::Lapse> lapses = check_coverage(nodes, coverage, period, options.tolerance());
  usage::print_report(report, options.form, coverage.unseen_ends, lapses, true);
  for (const auto& [name, node] : coverage.nodes) {
    const std::int64_t reached_ms = node.watched_until().value_or(period.start());
    const bool answered = nodes.contains(name) && nodes.at(name).answered_ms;
    if (!answered && reached_ms > period.start() && reached_ms < period.end()) {
      log_event("node {} is counted up to {}, where its ledger ends", name, utc_text(reached_ms / 1000 * 1000));
    }
  }
  if (lapses.empty()) return;
  log_line("the bill is incomplete");
  throw CLI::RuntimeError(kIncomplete);
}

}  // namespace rocport::cli
