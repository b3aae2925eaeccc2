#include "usage/ledger.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

constexpr std::int64_t kApplicationId = 0x726f6370;  // "rocp"
constexpr std::string_view kDamagedMark = ".damaged-";

constexpr const char* kVersion1 = R"(
CREATE TABLE node (name TEXT NOT NULL, written_ms INTEGER NOT NULL);
CREATE TABLE gpus (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  uuid TEXT NOT NULL,
  model TEXT NOT NULL,
  device_id TEXT NOT NULL,
  gfx_target TEXT NOT NULL,
  partitions INTEGER NOT NULL,
  gib INTEGER NOT NULL,
  UNIQUE (name, uuid, model, device_id, gfx_target, partitions, gib));
CREATE TABLE holdings (
  id INTEGER PRIMARY KEY,
  start_ms INTEGER NOT NULL,
  end_ms INTEGER NOT NULL,
  gpu INTEGER NOT NULL REFERENCES gpus,
  share_gib INTEGER NOT NULL,
  ending INTEGER NOT NULL,
  part INTEGER NOT NULL,
  namespace TEXT NOT NULL,
  pod TEXT NOT NULL,
  container TEXT NOT NULL,
  pod_uid TEXT NOT NULL,
  key TEXT NOT NULL,
  steady_end_ms INTEGER NOT NULL,
  UNIQUE (key, part));
CREATE INDEX open_holdings ON holdings (ending) WHERE ending = 0;
)";

// Added columns cost no copy of the rows. An empty `node` stands for the name in the table `node`.
constexpr const char* kFrom1To2 = R"(
ALTER TABLE node ADD began_ms INTEGER;
ALTER TABLE holdings ADD node TEXT NOT NULL DEFAULT '';
ALTER TABLE holdings ADD name TEXT NOT NULL DEFAULT '';
ALTER TABLE holdings ADD image TEXT NOT NULL DEFAULT '';
ALTER TABLE holdings ADD owner TEXT NOT NULL DEFAULT '';
ALTER TABLE holdings ADD pod_labels INTEGER NOT NULL DEFAULT 0;
ALTER TABLE holdings ADD namespace_labels INTEGER NOT NULL DEFAULT 0;
ALTER TABLE holdings ADD unusable INTEGER NOT NULL DEFAULT 0;
ALTER TABLE holdings ADD busy_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE holdings ADD measured_ms INTEGER NOT NULL DEFAULT 0;
CREATE INDEX holdings_by_time ON holdings (end_ms, start_ms);
CREATE TABLE labels (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE);
CREATE TABLE watches (id INTEGER PRIMARY KEY, node TEXT NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL);
CREATE TABLE losses (
  key TEXT PRIMARY KEY,
  node TEXT NOT NULL,
  start_ms INTEGER NOT NULL,
  end_ms INTEGER NOT NULL,
  holdings INTEGER NOT NULL);
UPDATE node SET began_ms = (SELECT min(start_ms) FROM holdings);
INSERT INTO watches SELECT NULL, name, began_ms, written_ms FROM node WHERE began_ms <= written_ms;
PRAGMA user_version = 2;
)";

void rename_ledger(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_errno("cannot rename {}", printable(from));
  fsync(open_file(parent_of(to), O_RDONLY | O_DIRECTORY).get());
}

}  // namespace

std::int64_t check_ledger_version(const Database& ledger) {
  if (ledger.query_number("PRAGMA application_id") != kApplicationId) ledger.fail_as_damaged("it lacks rocport's mark");
  const std::int64_t version = ledger.query_number("PRAGMA user_version");
  if (version < 1 || version > kLedgerVersion) {
    fail("the ledger {} has version {}, and this release of rocport knows those up to {}; upgrade rocport",
         printable(ledger.path()), version, kLedgerVersion);
  }
  return version;
}

void create_ledger(const std::string& path, const std::string& node) {
  make_directories(parent_of(path));
  const std::string draft = path + ".new";
  // It names tenants, and whoever can read it can hold its lock.
  open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, AT_FDCWD, 0640);
  {
    const Database ledger(draft);
    ledger.execute(
        fmt::format("PRAGMA journal_mode = MEMORY; BEGIN; PRAGMA application_id = {}; {}", kApplicationId, kVersion1));
    ledger.prepare("INSERT INTO node VALUES (?, 0)").with(node).run();
    ledger.execute(kFrom1To2);
    ledger.execute("COMMIT");
  }
  // The journal of a ledger that was moved away would be played into this one.
  unlink((path + "-journal").c_str());
  rename_ledger(draft, path);
}

void check_ledger_pages(const Database& ledger) {
  Statement check = ledger.prepare("PRAGMA quick_check(1)");
  if (check.next_row() && check.text(0) != "ok") ledger.fail_as_damaged(check.text(0));
}

bool is_named_after_pod(std::string_view node) {
  // The chart's DaemonSet is RELEASE-node, and Kubernetes adds five characters.
  const std::size_t dash = node.rfind('-');
  return dash != std::string_view::npos && node.size() - dash == 6 && node.substr(0, dash).ends_with("-node") &&
         contains(node, "rocport");
}

void migrate_ledger(const Database& ledger, const std::string& node) {
  ledger.execute("PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  if (check_ledger_version(ledger) == 1) {
    ledger.prepare("UPDATE node SET name = ?").with(node).run();
    ledger.execute(kFrom1To2);
  }
  ledger.execute("COMMIT");
}

std::string first_node_of(const Database& ledger) {
  Statement row = ledger.prepare("SELECT name FROM node");
  if (!row.next_row()) ledger.fail_as_damaged("it names no node");
  return std::string(row.text(0));
}

Database open_ledger(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  if (!status) fail_errno("cannot read the ledger {}, which rocport-agent keeps", printable(path));
  if (!S_ISREG(status->st_mode)) fail("{} is not a ledger file", printable(path));
  Database ledger(path);
  ledger.execute("PRAGMA busy_timeout = 30000");
  check_ledger_version(ledger);
  return ledger;
}

Database open_for_report(const std::string& path) {
  Database ledger = open_ledger(path);
  ledger.execute("BEGIN");
  return ledger;
}

std::string set_ledger_aside(const std::string& path) {
  std::string kept;
  for (unsigned number = 1; kept.empty() || status_of(kept); ++number) {
    kept = fmt::format("{}{}{}", path, kDamagedMark, number);
  }
  std::rename((path + "-journal").c_str(), (kept + "-journal").c_str());
  rename_ledger(path, kept);
  return kept;
}

unsigned count_ledgers_set_aside(const std::string& path) {
  const std::string prefix = base_name(path).append(kDamagedMark);
  return std::ranges::count_if(list_directory(parent_of(path)),
                               [&](const std::string& name) { return number_after(prefix, name).has_value(); });
}

}  // namespace rocport::usage
