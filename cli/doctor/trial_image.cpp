#include "cli/doctor/trial_image.hpp"

#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "core/grant/edits.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

constexpr const char* kTrialProgram = "/bin/rocport";
// Under /dev, where it leaves the image as rocport would find it.
constexpr std::string_view kVisitingRoot = "/dev/rocport-doctor";

// Little more than a runtime insists on. With no capability, only the owner and the cgroup decide.
constexpr std::string_view kTrialConfig = R"({
  "ociVersion": "1.0.2",
  "process": {"cwd": "/", "env": ["PATH=/bin"], "noNewPrivileges": true, "capabilities": {}},
  "mounts": [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755"]}
  ],
  "linux": {
    "namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "ipc"}, {"type": "network"}],
    "resources": {"devices": [{"allow": false, "access": "rwm"}]}
  }
})";

void copy_program(const std::string& source, const std::string& target) {
  make_directories(parent_of(target));
  write_atomically(target, read_file(source, 512 * kMiB), {.mode = 0755, .durable = false});
}

// The host's ROCm is lent only to an image whose C library suits it, and a static program brings none.
void copy_hosts_glibc(const std::string& root) {
  for (const char* loader : {"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"}) {
    const std::optional<std::string> real = real_path(loader);
    if (!real) continue;
    copy_program(*real, root + loader);
    const std::string own_name = base_name(loader);
    for (const char* name :
         {own_name.c_str(), "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}) {
      const std::string library = fmt::format("{}/{}", parent_of(*real), name);
      if (status_of(library)) copy_program(library, root + library);
    }
  }
}

void remove_tree(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

}  // namespace

// The loader keeps the path that the program names. Libraries go beside the C library, where it looks with no cache.
void TrialImage::copy_ourselves(const std::string& root) {
  using Loaded = std::vector<std::pair<std::string, bool>>;
  Loaded loaded;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
        static_cast<Loaded*>(list)->emplace_back(object->dlpi_name, object->dlpi_addr == getauxval(AT_BASE));
        return 0;
      },
      &loaded);
  copy_program("/proc/self/exe", root + kTrialProgram);
  for (const auto& [path, is_loader] : loaded) {
    if (base_name(path).starts_with("libc.so")) libraries_ = parent_of(path);
    if (is_loader && path.starts_with('/')) loader_ = clean_path(path);
  }
  for (const auto& [path, is_loader] : loaded) {
    if (path.starts_with('/')) {
      copy_program(path, root + clean_path(is_loader ? path : fmt::format("{}/{}", libraries_, base_name(path))));
    }
  }
}

TrialImage::TrialImage(const std::string& parent) : folder_(parent + "/rocport-doctor-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) fail_errno("cannot make a folder in {}", parent);
  try {
    copy_ourselves(folder_ + "/rootfs");
    if (loader_.empty()) copy_hosts_glibc(folder_ + "/rootfs");
    make_directories(folder_ + "/rootfs/etc");
  } catch (...) {
    remove_tree(folder_);
    throw;
  }
}

TrialImage::~TrialImage() {
  remove_tree(folder_);
}

std::string TrialImage::name() const {
  return lower_case(base_name(folder_));
}

std::vector<std::string> TrialImage::visiting_options() const {
  return {fmt::format("--volume={}/rootfs:{}:ro,z", folder_, kVisitingRoot),
          fmt::format("--entrypoint={}{}", kVisitingRoot, loader_.empty() ? kTrialProgram : loader_)};
}

std::vector<std::string> TrialImage::visiting_command() const {
  if (loader_.empty()) return {"doctor"};
  return {"--library-path", fmt::format("{}{}", kVisitingRoot, libraries_),
          fmt::format("{}{}", kVisitingRoot, kTrialProgram), "doctor"};
}

std::string TrialImage::archive() const {
  std::string path = folder_ + "/image.tar";
  if (status_of(path)) return path;
  const Finished tar = run_subprocess({"tar", "-C", folder_ + "/rootfs", "--owner=0", "--group=0", "-cf", path, "."},
                                      std::chrono::minutes(2));
  if (!tar.succeeded) fail("cannot pack the trial image: {}", tar.errors);
  return path;
}

std::string TrialImage::write_config(const std::string& gpus, const std::vector<std::string>& nodes) const {
  Json config = parse_json(kTrialConfig, "the trial's configuration");
  config["root"]["path"] = folder_ + "/rootfs";
  config["process"]["user"]["uid"] = kNobody;
  config["process"]["user"]["gid"] = kNobody;
  config["process"]["args"] = probe_command(nodes);
  config["annotations"]["rocport.gpus"] = gpus;
  std::string path = folder_ + "/config.json";
  write_atomically(path, dump_json(config), {.durable = false});
  return path;
}

std::vector<std::string> probe_command(const std::vector<std::string>& nodes) {
  std::vector<std::string> command = {kTrialProgram, "doctor", "--probe"};
  command.insert(command.end(), nodes.begin(), nodes.end());
  return command;
}

std::string probe_nodes(const std::vector<std::string>& nodes, bool with_report) {
  std::string text = fmt::format("{}\n{:d}\n", getuid(), !list_directory("/opt/rocm").empty());
  for (const std::string& node : nodes) text += fmt::format("{}\n", try_open(node, O_RDWR | O_NONBLOCK) ? 0 : errno);
  return with_report ? text + read_file_if_present(kReportPath, kMiB).value_or("") : text;
}

}  // namespace rocport::cli
