#include "hook/rocm/own_rocm.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <set>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "hook/plan/image_files.hpp"
#include "hook/rocm/elf.hpp"
#include "hook/rocm/names.hpp"

namespace rocport::hook {
namespace {

constexpr std::size_t kMostLookUps = 1000;
constexpr std::size_t kMostEntries = 50'000;
constexpr std::size_t kMostEntriesOfOne = 500;
// Of a list in a variable, of a hub, or of Python packages that are not known by name.
constexpr std::size_t kMostItems = 64;
constexpr std::size_t kMostWords = 24;

// Which of a folder's entries are worth entering.
enum class Reach {
  named,  // those that are known by name
  hub,    // all of them, as in /opt or conda's envs
};

// These are tried by name where a folder is too long to list.
constexpr auto kKnownFolders = std::to_array<std::string_view>(
    {"torch",  "_rocm_sdk_core", "lib",         "lib64",  "torch.libs", "triton", "amd",           "amdsmi",
     "jaxlib", "tensorflow",     "onnxruntime", "capi",   "llama_cpp",  "vllm",   "ollama",        "libtorch",
     "libs",   "_internal",      "env",         ".local", ".pyenv",     ".pixi",  "site-packages", "dist-packages"});
constexpr auto kHubs = std::to_array<std::string_view>(
    {"envs", ".envs", "venvs", ".venvs", "virtualenvs", ".virtualenvs", "versions", "backends", "tools"});
// On the way to the environments of Poetry, pipx and uv.
constexpr auto kToolFolders = std::to_array<std::string_view>({".cache", "pypoetry", "share", "pipx", "uv"});
constexpr auto kSystemFolders = std::to_array<std::string_view>(
    {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/etc", "/run", "/tmp", "/var", "/boot", "/lib", "/lib64"});
// What a distribution keeps beside the applications in /usr/lib and /usr/local.
constexpr auto kSystemData =
    std::to_array<std::string_view>({"apt", "dpkg", "rpm", "init", "lsb", "systemd", "udev", "locale", "mime", "ssl",
                                     "terminfo", "os-release", "etc", "games", "include", "man"});

bool is_among(const auto& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool leads_to_libraries(std::string_view name) {
  if (name.ends_with(".py") || name.ends_with("-info") || contains(name, ".so")) return false;
  const bool is_interpreter = name.starts_with("python") && name.find_first_not_of("0123456789.t", 6) == name.npos;
  return is_interpreter || is_among(kKnownFolders, name) || is_among(kHubs, name) || is_among(kToolFolders, name) ||
         name.ends_with(".libs") || name.starts_with("hip") ||
         std::ranges::any_of(std::array{"rocm", "venv", "conda", "forge", "mamba"},
                             [&](const char* part) { return contains(name, part); });
}

std::vector<std::string> absolute_items(std::string_view list, const std::string& working_folder) {
  std::vector<std::string> paths;
  while (!list.empty() && paths.size() < kMostItems) {
    const std::string_view item = take_field(list, ':');
    if (item.starts_with('/')) {
      paths.push_back(clean_path(item));
    } else if (!item.empty() && !working_folder.empty()) {
      paths.push_back(clean_path(fmt::format("{}/{}", working_folder, item)));
    }
  }
  return paths;
}

// Also those inside a shell's command, or behind an init such as tini.
std::vector<std::string> words_of(const std::vector<std::string>& arguments) {
  std::vector<std::string> words;
  for (std::string_view rest : arguments) {
    while (!rest.empty() && words.size() < kMostWords) {
      const std::string_view word = rest.substr(0, rest.find_first_of(" \t\n;&|'\"()="));
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
      if (!word.empty() && !word.starts_with('-') && !is_among(words, word)) words.emplace_back(word);
    }
  }
  return words;
}

class RocmSearch {
 public:
  RocmSearch(const Image& image, const Container& container) : image_(image), container_(container) {}

  OwnRocm run(const std::function<bool()>& is_worth_a_sweep) && {
    find_usual_tree();
    if (found_.path.empty()) follow_spec();
    drain();
    if (!found_.path.empty() || !is_worth_a_sweep()) return std::move(found_);
    for (const char* hub : {"/opt", "/usr/local", "/usr/local/lib", "/usr/lib", "/home", "/srv", "/"}) {
      add(hub, Reach::hub);
    }
    for (const char* folder : {"/usr/lib64", "/root"}) add(folder);
    drain();
    return std::move(found_);
  }

 private:
  // Empty also for a loop of links: what the container cannot reach, it cannot load.
  Fd look_up(const std::string& path) {
    const bool is_kernels = is_within(path, "/proc") || is_within(path, "/sys") || is_within(path, "/dev");
    found_.cut_short |= look_ups_ == kMostLookUps;
    if (is_kernels || look_ups_ == kMostLookUps) return {};
    ++look_ups_;
    return find_in_root(image_.root(), path);
  }

  // An empty folder is only a mount point that an earlier start left.
  void find_usual_tree() {
    for (const SpecMount& mount : container_.mounts) {
      if (is_in_usual_tree(mount.destination)) found_.path = mount.destination;
    }
    for (const std::string& name : list_image_folder(look_up("/opt"), kMostEntriesOfOne).names) {
      const std::string path = "/opt/" + name;
      if (is_in_usual_tree(path) && !list_image_folder(look_up(path), 1).names.empty()) found_.path = path;
    }
  }

  void follow_spec() {
    const std::string& here = container_.working_folder;
    for (const char* name :
         {"VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE",
          "UV_PROJECT_ENVIRONMENT", "CONDA_DIR", "MAMBA_ROOT_PREFIX", "ROCM_PATH", "ROCM_HOME", "HIP_PATH", "HOME"}) {
      for (const std::string& folder : absolute_items(container_.variable(name), here)) add(folder);
    }
    for (const std::string& folder : absolute_items(container_.variable("CONDA_ENVS_PATH"), here)) {
      add(folder, Reach::hub);
    }
    for (const std::string& file : absolute_items(container_.variable("LD_PRELOAD"), here)) add(parent_of(file));
    std::vector<std::pair<std::string, Fd>> searched;
    for (const std::string& folder : program_folders(container_)) {
      add_with_prefix(folder);
      if (Fd found = look_up(folder)) searched.emplace_back(folder, std::move(found));
    }
    for (const std::string& word : words_of(container_.arguments)) {
      if (contains(word, "/")) {
        follow_program(clean_path(word.starts_with('/') ? word : fmt::format("{}/{}", here, word)));
        continue;
      }
      const auto holder =
          std::ranges::find_if(searched, [&](const auto& folder) { return !!find_below(folder.second, word); });
      if (holder != searched.end()) follow_program(clean_path(fmt::format("{}/{}", holder->first, word)));
    }
    if (!here.empty() && here != "/") add(here, Reach::hub);
  }

  // Each link on the way counts: a virtual environment's python leads out of it, and /usr/bin/app into the application.
  void follow_program(std::string path, bool is_interpreter = false) {
    const Fd program = look_up(path);
    if (!program || !S_ISREG(status_of(program).st_mode)) return;
    for (int hops = 0; hops < 8; ++hops) {
      add_with_prefix(parent_of(path));
      programs_.insert(base_name(path));
      const auto target = read_link(base_name(path), look_up(parent_of(path)).get());
      if (!target) break;
      path = clean_path(target->starts_with('/') ? *target : parent_of(path) + "/" + *target);
    }
    try {
      const Fd file = open_image_file(program, path);
      if (const auto facts = read_elf(file, path)) {
        const std::string folders = join(search_folders(*facts, path), ":");
        for (const std::string& folder : absolute_items(folders, "")) add(folder);
      } else if (const std::string line = first_line_of(file); line.starts_with("#!") && !is_interpreter) {
        std::string_view command = trim(std::string_view(line).substr(2));
        follow_program(clean_path(take_field(command, ' ')), true);
      }
    } catch (const Error&) {
      return;  // it leads nowhere, then
    }
  }

  static std::string first_line_of(const Fd& file) {
    std::array<char, 256> start{};
    const ssize_t count = pread(file.get(), start.data(), start.size(), 0);
    std::string_view text(start.data(), std::max<ssize_t>(count, 0));
    return std::string(take_field(text, '\n'));
  }

  void add(const std::string& folder, Reach reach = Reach::named) {
    if (!is_among(kSystemFolders, folder) && queued_.emplace(folder, reach).second) queue_.emplace_back(folder, reach);
  }

  // A folder of programs, and the one that holds it and its lib.
  void add_with_prefix(const std::string& folder) {
    if (is_among(kSystemFolders, folder)) return;
    for (const std::string& each : {folder, parent_of(folder)}) {
      if (each != "/") add(each);
    }
  }

  void drain() {
    for (; !queue_.empty() && found_.path.empty(); queue_.pop_front()) {
      visit(queue_.front().first, queue_.front().second);
    }
  }

  void visit(const std::string& path, Reach reach) {
    const Fd folder = look_up(path);
    if (!folder) return;
    const struct stat status = status_of(folder);
    if (!S_ISDIR(status.st_mode) || !seen_.emplace(status.st_dev, status.st_ino, reach).second) return;
    const bool is_site = path.ends_with("-packages");
    std::vector<std::string> packages;
    const auto matters = [&](std::string_view name) {
      --entries_left_;
      if (reach == Reach::hub || is_core_library(name) || name == kSmiLibrary || leads_on(name)) return true;
      if (is_site && !contains(name, ".")) packages.emplace_back(name);
      return false;
    };
    ImageListing listing = list_image_folder(folder, std::min(kMostEntriesOfOne, entries_left_), matters);
    if (listing.whole) {
      try_packages(folder, path, std::move(packages));
    } else {
      found_.cut_short = true;
      const auto try_name = [&](std::string_view name) {
        if (find_below(folder, std::string(name))) listing.names.emplace_back(name);
      };
      std::ranges::for_each(kUsualCoreNames, try_name);
      std::ranges::for_each(kKnownFolders, try_name);
    }
    const auto below = [&](const std::string& name) { return fmt::format("{}/{}", path == "/" ? "" : path, name); };
    std::size_t strangers = 0;
    for (const std::string& name : listing.names) {
      if (is_core_library(name) && look_up(below(name))) {
        found_.path = below(name);
        return;
      }
      found_.has_smi |= name == kSmiLibrary && path.ends_with("/amdsmi");
      if (leads_on(name)) {
        add(below(name), is_among(kHubs, name) ? Reach::hub : Reach::named);
      } else if (reach == Reach::hub && is_worth_a_look(below(name), name)) {
        found_.cut_short |= strangers == kMostItems;
        if (strangers++ < kMostItems) add(below(name));
      }
    }
  }

  // Any Python package may bundle one. To list each would cost as much as its files, so the usual names are tried.
  void try_packages(const Fd& site, const std::string& path, std::vector<std::string> packages) {
    const auto try_below = [&](const Fd& folder, std::string_view name) {
      return package_tries_++ < kMostItems ? find_below(folder, std::string(name)) : Fd();
    };
    std::ranges::sort(packages);
    for (const std::string& package : packages) {
      const Fd libraries = try_below(site, package + "/lib");
      if (libraries && std::ranges::any_of(kUsualCoreNames, [&](auto name) { return !!try_below(libraries, name); })) {
        add(fmt::format("{}/{}/lib", path, package));
      }
    }
  }

  bool leads_on(std::string_view name) const { return leads_to_libraries(name) || programs_.contains(name); }

  // A volume that nothing points to may be huge, or hung. The loader's own folders are searched apart.
  bool is_worth_a_look(const std::string& path, std::string_view name) const {
    if (path.starts_with("/usr/") && (is_among(kSystemData, name) || name.ends_with(".d"))) return false;
    return !contains(name, ".so") && !name.ends_with(".a") && !contains(name, "-linux-gnu") &&
           std::ranges::count(container_.mounts, path, &SpecMount::destination) == 0;
  }

  const Image& image_;
  const Container& container_;
  OwnRocm found_;
  std::set<std::string, std::less<>> programs_;
  std::deque<std::pair<std::string, Reach>> queue_;
  std::set<std::pair<std::string, Reach>> queued_;
  std::set<std::tuple<dev_t, ino_t, Reach>> seen_;
  std::size_t look_ups_ = 0;
  std::size_t package_tries_ = 0;
  std::size_t entries_left_ = kMostEntries;
};

}  // namespace

OwnRocm find_own_rocm(const Image& image, const Container& container, const std::function<bool()>& is_worth_a_sweep) {
  return RocmSearch(image, container).run(is_worth_a_sweep);
}

std::vector<std::string> program_folders(const Container& container) {
  return absolute_items(container.variables.contains("PATH") ? container.variable("PATH") : kSystemPath, "");
}

}  // namespace rocport::hook
