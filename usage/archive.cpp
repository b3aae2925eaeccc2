#include "usage/archive.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "usage/ledger.hpp"

namespace rocport::usage {
namespace {

// A private file that goes with the object, unless it has been renamed.
struct DraftFile {
  explicit DraftFile(const std::string& beside)
      : path((beside.starts_with('/') ? "" : "./") + beside + ".XXXXXX"), file(mkostemp(path.data(), O_CLOEXEC)) {
    if (!file) fail_errno("cannot write beside {}", printable(beside));
  }
  ~DraftFile() { unlink(path.c_str()); }

  std::string path;
  Fd file;
};

void print_file(const DraftFile& draft) {
  unlink(draft.path.c_str());
  std::string block(kMiB, '\0');
  for (ssize_t size = 0; (size = read(draft.file.get(), block.data(), block.size())) != 0;) {
    if (size < 0) fail_errno("cannot read {}", printable(draft.path));
    print(std::string_view(block).substr(0, size));
  }
}

}  // namespace

void export_ledger(const std::string& path, const std::string& target, const std::string& node) {
  const bool to_output = target == "-";
  if (to_output && isatty(STDOUT_FILENO) != 0) throw UsageError("a ledger is no text; redirect the output to a file");
  if (!to_output && status_of(target)) fail("{} exists; name a new file", printable(target));
  const Database ledger = open_ledger(path);
  if (!node.empty() && check_ledger_version(ledger) != 1) {
    fail("{} knows its nodes; --node is for a ledger of version 1", printable(path));
  }
  // The agent's container can write nowhere but beside the ledger.
  const DraftFile draft(to_output ? path : target);
  try {
    ledger.prepare("VACUUM INTO ?").with(draft.path).run();
  } catch (const Error& error) {
    fail("cannot copy the ledger into {}: {}", printable(parent_of(draft.path)), error.what());
  }
  if (!node.empty()) migrate_ledger(Database(draft.path), node);
  if (to_output) return print_file(draft);
  // Where a file system cannot refuse to replace, the look above has to do.
  if (fsync(draft.file.get()) != 0 ||
      (renameat2(AT_FDCWD, draft.path.c_str(), AT_FDCWD, target.c_str(), RENAME_NOREPLACE) != 0 &&
       (errno != EINVAL || std::rename(draft.path.c_str(), target.c_str()) != 0))) {
    fail_errno("cannot write {}", printable(target));
  }
  fsync(open_file(parent_of(draft.path), O_RDONLY | O_DIRECTORY).get());
}

std::int64_t prune_ledger(const std::string& path, std::int64_t before_ms, bool dry_run) {
  const Database ledger = open_ledger(path);
  if (check_ledger_version(ledger) == 1) {
    fail("{} has version 1; restart rocport-agent, which migrates it, and prune then", printable(path));
  }
  // What a report from `before_ms` on would show stays, and so does the row from which the agent goes on.
  const std::string old = "FROM holdings WHERE end_ms <= ?1 AND start_ms < ?1 AND ending != 0";
  ledger.execute(dry_run ? "BEGIN" : "PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  const std::int64_t rows = ledger.prepare("SELECT count(*) " + old).with(before_ms).last_number();
  if (dry_run) return rows;
  for (const std::string& statement :
       {"DELETE " + old, std::string("DELETE FROM losses WHERE end_ms < ?"),
        // An empty watch is kept, to show up to when the books were kept.
        std::string("DELETE FROM watches WHERE end_ms < ? AND id != (SELECT max(id) FROM watches)"),
        std::string("UPDATE watches SET start_ms = min(?1, end_ms) WHERE start_ms < ?1")}) {
    ledger.prepare(statement).with(before_ms).run();
  }
  ledger.execute(
      "DELETE FROM labels WHERE id NOT IN (SELECT pod_labels FROM holdings UNION SELECT namespace_labels FROM "
      "holdings); COMMIT");
  try {
    if (rows > 0) ledger.execute("VACUUM");
  } catch (const Error& error) {
    log_event("the file keeps its size, and new rows will fill it: {}", error.what());
  }
  return rows;
}

}  // namespace rocport::usage
