#include "hook/rocm/tree_scan.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "hook/fields.hpp"
#include "hook/rocm/elf.hpp"
#include "hook/rocm/loader_cache.hpp"
#include "hook/rocm/names.hpp"

namespace rocport::hook {
namespace {

// An upgrade replaces or rewrites a file, and either moves its ctime.
void fold_in(std::uint64_t& fingerprint, const char* path, int folder = AT_FDCWD) {
  struct stat status {};
  fstatat(folder, path, &status, 0);
  for (const std::uint64_t value : std::array<std::uint64_t, 4>{
           status.st_ino, static_cast<std::uint64_t>(status.st_size), static_cast<std::uint64_t>(status.st_ctim.tv_sec),
           static_cast<std::uint64_t>(status.st_ctim.tv_nsec)}) {
    fingerprint = (fingerprint ^ value) * 0x9e3779b97f4a7c15 + (fingerprint >> 29) + 1;
  }
}

class TreeScanner {
 public:
  TreeScanner(std::string tree, const std::function<void()>& on_file) : scan_{std::move(tree)}, on_file_(on_file) {
    watch(kLoaderCachePath);
    cache_bytes_ = read_file_if_present(kLoaderCachePath, 16 * kMiB).value_or("");
    host_cache_ = parse_loader_cache(cache_bytes_, "the host's /etc/ld.so.cache");
    sort_for_loader(host_cache_);
    for (const std::string& folder : default_library_folders()) watch(folder);
  }

  TreeScan scan() && {
    for (const std::string_view folder : {"lib", "lib64", "bin", "lib/llvm/bin"}) {
      watch(in_tree(folder));
      for (const std::string& name : list_directory(in_tree(folder))) {
        const std::string path = fmt::format("{}/{}", folder, name);
        if (folder.ends_with("bin")) {
          add_program(path, folder == "bin" && is_rocm_tool(name));
        } else if (contains(name, ".so")) {
          add_library(path);
        }
      }
    }
    // This finds more files as it goes.
    for (std::uint32_t file = 0; file < scan_.files.size(); ++file) follow(file);
    find_names_table();
    return std::move(scan_);
  }

 private:
  std::string in_tree(std::string_view path) const { return fmt::format("{}/{}", scan_.tree, path); }

  void watch(const std::string& path) {
    scan_.watched_paths.push_back(path);
    fold_in(scan_.fingerprint, path.c_str());
  }

  // None for a dangling link, a script, or code for a GPU or another processor.
  std::uint32_t native_file(const std::string& path) {
    const std::optional<std::string> real = real_path(path);
    if (!real) return kNoFile;
    const auto [known, is_new] = places_.try_emplace(*real, kNoFile);
    if (!is_new) return known->second;
    on_file_();
    // A link in lib cannot change unless that folder does, and to follow it would double the cost of each check.
    watch(parent_of(path) == in_tree("lib") && parent_of(*real) == in_tree("lib") ? *real : path);
    ScannedFile scanned{*real};
    ElfFacts facts;
    try {
      const Fd file = open_file(*real, O_RDONLY | O_NONBLOCK);
      if (S_ISREG(status_of(file).st_mode)) facts = read_elf(file, *real).value_or(ElfFacts());
      if (!facts.native) return kNoFile;
    } catch (const Error& error) {
      scanned.flaw = error.what();
    }
    known->second = scan_.files.size();
    scan_.files.push_back(std::move(scanned));
    facts_.push_back(std::move(facts));
    return known->second;
  }

  bool is_in_tree(std::uint32_t file) const { return file != kNoFile && is_within(scan_.files[file].path, scan_.tree); }

  // As ldconfig does: the soname, and the bare link that programs dlopen.
  void add_library(const std::string& path) {
    const std::uint32_t file = native_file(in_tree(path));
    if (!is_in_tree(file)) return;
    const std::string name = base_name(path);
    const bool is_asked_for = name == facts_[file].soname || name.ends_with(".so") || facts_[file].soname.empty();
    if (is_asked_for && listed_.insert(name).second) scan_.libraries.push_back({path, file});
  }

  void add_program(const std::string& path, bool is_tool) {
    const std::optional<std::string> real = real_path(in_tree(path));
    const auto status = real && is_within(*real, scan_.tree) ? status_of(*real) : std::nullopt;
    if (!status || !S_ISREG(status->st_mode) || (status->st_mode & S_IXOTH) == 0) return;
    const std::uint32_t file = native_file(in_tree(path));
    if (is_tool || file != kNoFile) (is_tool ? scan_.tools : scan_.helpers).push_back({path, file});
  }

  // In the loader's order, except that the tree's own folders come before the host's cache, as in the container.
  Need find_library(const std::string& soname, std::uint32_t user) {
    for (const std::string& folder : search_folders(facts_[user], scan_.files[user].path)) {
      // In the container that is this tree, whichever one it is here.
      const bool is_usual = is_within(folder, kUsualPlace) && !is_within(folder, scan_.tree);
      const std::string here = is_usual ? scan_.tree + folder.substr(std::string_view(kUsualPlace).size()) : folder;
      const std::uint32_t file = native_file(fmt::format("{}/{}", here, soname));
      if (file != kNoFile) {
        return {.soname = soname, .file = file, .by_search_path = is_in_tree(user) && is_in_tree(file)};
      }
    }
    std::vector<std::string> candidates = {in_tree("lib/" + soname), in_tree("lib64/" + soname)};
    for (const LoaderCache::Entry& entry : entries_named(host_cache_, soname)) {
      if (entry.hardware == 0) candidates.emplace_back(entry.path);
    }
    for (const std::string& folder : default_library_folders()) {
      candidates.push_back(fmt::format("{}/{}", folder, soname));
    }
    for (const std::string& candidate : candidates) {
      if (const std::uint32_t file = native_file(candidate); file != kNoFile) return {.soname = soname, .file = file};
    }
    return {soname};
  }

  void follow(std::uint32_t file) {
    for (const std::string& soname : facts_[file].needed) {
      if (contains(soname, "/")) continue;
      Need need = is_part_of_glibc(soname) ? Need{soname} : find_library(soname, file);
      for (const VersionNeed& version : facts_[file].version_needs) {
        if (version.library == soname) need.versions.push_back(version.version);
      }
      std::ranges::sort(need.versions);
      const auto [known, is_new] = known_needs_.try_emplace(encode_fields(need), scan_.needs.size());
      if (is_new) scan_.needs.push_back(std::move(need));
      scan_.files[file].needs.push_back(known->second);
    }
  }

  // AMD's own build of libdrm looks under its own prefix.
  void find_names_table() {
    const auto libdrm = std::ranges::find(scan_.needs, "libdrm_amdgpu.so.1", &Need::soname);
    if (libdrm == scan_.needs.end() || libdrm->file == kNoFile || is_in_tree(libdrm->file)) return;
    const bool is_amds = is_within(scan_.files[libdrm->file].path, "/opt/amdgpu");
    const std::string table = fmt::format("{}/share/libdrm/amdgpu.ids", is_amds ? "/opt/amdgpu" : "/usr");
    watch(table);
    if (status_of(table)) scan_.names_table = table;
  }

  TreeScan scan_;
  const std::function<void()>& on_file_;
  std::string cache_bytes_;
  LoaderCache host_cache_;
  // Beside scan_.files. It grows while one of its items is in use.
  std::deque<ElfFacts> facts_;
  std::map<std::string, std::uint32_t> places_;
  std::map<std::string, std::uint32_t> known_needs_;
  std::set<std::string> listed_;
};

}  // namespace

TreeScan scan_tree(const std::string& tree, const std::function<void()>& on_file) {
  return TreeScanner(tree, on_file).scan();
}

bool is_current(const TreeScan& scan) {
  std::uint64_t fingerprint = 0;
  // Nearly all are in this folder, which need not be walked to each time.
  const std::string prefix = scan.tree + "/lib/";
  const Fd libraries = try_open(prefix, O_PATH);
  for (const std::string& path : scan.watched_paths) {
    // A search path can double the slash, and the rest would then be absolute.
    const bool is_below = path.starts_with(prefix) && path[prefix.size()] != '/';
    fold_in(fingerprint, path.c_str() + (is_below ? prefix.size() : 0), libraries.get());
  }
  return !scan.watched_paths.empty() && fingerprint == scan.fingerprint;
}

}  // namespace rocport::hook
