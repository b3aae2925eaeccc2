#include "shim/real_runtime.hpp"

#include <elf.h>
#include <sys/resource.h>

#include <array>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::shim {
namespace {

constexpr rlim_t kMostRounds = 8;

// Notes lie in a program's first page, so one read tells a shim from a runtime.
struct ShimNote {
  Elf64_Nhdr header{.n_namesz = 16};
  std::array<char, 16> name{"rocport-runtime"};
};
[[gnu::section(".note.rocport"), gnu::used, gnu::aligned(4)]] constexpr ShimNote kShimNote;

bool is_runc_or_crun(const std::string& path) {
  if (base_name(path) != "runc" && base_name(path) != "crun") return false;
  const std::string start = read_attribute(path).value_or("");
  return start.starts_with(ELFMAG) && !contains(start, kShimNote.name.data());
}

bool is_another_program(const std::string& path) {
  const auto status = status_of(path);
  if (!status || !S_ISREG(status->st_mode) || (status->st_mode & 0111) == 0) return false;
  const auto self = status_of("/proc/self/exe");
  return !self || !same_file(*status, *self);
}

std::string find_by_name(const std::string& name) {
  if (name.starts_with('/')) return is_another_program(name) ? name : "";
  for (const std::string_view folder : split(kSystemPath, ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); is_another_program(path)) return path;
  }
  return "";
}

}  // namespace

std::string find_real_runtime(const std::string& configured) {
  std::string path = find_by_name(configured.empty() ? "runc" : configured);
  if (path.empty() && configured.empty()) path = find_by_name("crun");
  if (path.empty() && configured.empty()) fail("neither runc nor crun is installed; install one, or set `runtime`");
  if (path.empty()) fail("the setting runtime = {} names no program other than the shim itself", quote(configured));
  return path;
}

bool is_crun(const std::string& runtime) {
  return base_name(real_path(runtime).value_or(runtime)).starts_with("crun");
}

// The count must pass through any wrapper's fork and exec, and be no variable, file or descriptor. The limit on file
// locks does, and Linux has not enforced it since 2.4.25. Each round takes one off it.
void refuse_endless_loop(const std::string& runtime) {
  rlimit limit{};
  if (is_runc_or_crun(runtime) || getrlimit(RLIMIT_LOCKS, &limit) != 0 || limit.rlim_cur == 0) return;
  if (limit.rlim_max - limit.rlim_cur == kMostRounds) {
    fail("{} leads back to the shim, in an endless loop; set `runtime` in the settings to the path of runc or crun",
         printable(runtime));
  }
  --limit.rlim_cur;
  setrlimit(RLIMIT_LOCKS, &limit);
}

}  // namespace rocport::shim
