#include "runtime-config/changes.hpp"

#include <unistd.h>

#include <dtl/dtl.hpp>
#include <sstream>

#include "core/sys/atomic_write.hpp"
#include "core/sys/deferred_signals.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::runtime_config {
namespace {

std::vector<std::string> diff_lines(const FileText& text) {
  std::vector<std::string> lines;
  if (!text) return lines;
  for (std::string_view rest = *text; !rest.empty();) lines.emplace_back(take_field(rest, '\n'));
  if (!lines.empty() && !text->ends_with('\n')) lines.back() += "\n\\ No newline at end of file";
  return lines;
}

void put(const std::string& file, const FileText& text, mode_t mode) {
  if (text) {
    make_directories(parent_of(file));
    write_atomically(file, *text, {.mode = mode});
  } else if (unlink(real_path(file).value_or(file).c_str()) != 0) {  // a link that led nowhere before us stays
    fail_errno("cannot remove {}", printable(file));
  }
}

}  // namespace

std::string unified_diff(const FileChange& change) {
  dtl::Diff<std::string> diff(diff_lines(change.before), diff_lines(change.after));
  diff.compose();
  diff.composeUnifiedHunks();
  std::ostringstream hunks;
  for (auto hunk : diff.getUniHunks()) {
    // dtl starts a side that has no lines at line 1, where `patch` wants 0.
    if (hunk.b == 0) hunk.a = 0;
    if (hunk.d == 0) hunk.c = 0;
    dtl::UniHunkPrinter<std::pair<std::string, dtl::elemInfo>>{hunks}(hunk);
  }
  const std::string name = printable(change.file);
  return fmt::format("--- {}\n+++ {}\n{}", change.before ? name : "/dev/null", change.after ? name : "/dev/null",
                     hunks.str());
}

std::vector<std::string> missing_folders(const std::string& file) {
  std::vector<std::string> folders;
  for (std::string folder = parent_of(file); !status_of(folder) && errno == ENOENT; folder = parent_of(folder)) {
    folders.push_back(folder);
  }
  return folders;
}

void remove_empty_folders(const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) rmdir(folder.c_str());
}

void apply_changes(const std::vector<FileChange>& changes) {
  const DeferredSignals until_all_or_none;
  std::vector<std::string> made;
  std::size_t done = 0;
  try {
    for (const FileChange& change : changes) {
      const std::vector<std::string> folders = missing_folders(change.file);
      made.insert(made.begin(), folders.begin(), folders.end());
      put(change.file, change.after, change.mode);
      ++done;
    }
  } catch (const Error& error) {
    log_line(error.what());
    while (done-- > 0) put(changes[done].file, changes[done].before, changes[done].mode);
    remove_empty_folders(made);
    fail("nothing was changed");
  }
}

}  // namespace rocport::runtime_config
