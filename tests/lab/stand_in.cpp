// Preloaded into ROCm programs in place of the amdgpu driver. It steps in only after the kernel has answered an open
// with ENXIO, so ownership and the device cgroup are still checked for real.
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr off_t kDeviceBytes = off_t{1} << 40;
int kfd = -1;

// The driver hides a GPU that the device cgroup denies, so ROCr never tries its name, which another node may have
// taken.
bool is_renamed(const char* path) {
  constexpr std::size_t prefix = sizeof "/dev/dri/renderD" - 1;
  struct stat status {};
  return std::strncmp(path, "/dev/dri/renderD", prefix) == 0 && stat(path, &status) == 0 &&
         minor(status.st_rdev) != std::strtoul(path + prefix, nullptr, 10);
}

int open_node(const char* path, int flags, mode_t mode) {
  if (is_renamed(path)) {
    errno = EPERM;
    return -1;
  }
  const int real = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  if (real >= 0 || errno != ENXIO) return real;
  const int memory = memfd_create("gpu", MFD_CLOEXEC);
  if (std::strcmp(path, "/dev/kfd") == 0) kfd = memory;
  return ftruncate(memory, kDeviceBytes) == 0 ? memory : -1;
}

unsigned long node_value(unsigned node, const char* file, const char* key) {
  char text[4096] = {};
  std::snprintf(text, sizeof text, "/sys/devices/virtual/kfd/kfd/topology/nodes/%u/%s", node, file);
  const int descriptor = open_node(text, O_RDONLY, 0);
  std::memset(text, 0, sizeof text);
  const char* found = read(descriptor, text, sizeof text - 1) > 0 ? std::strstr(text, key) : nullptr;
  close(descriptor);
  return found == nullptr ? 0 : std::strtoul(found + std::strlen(key), nullptr, 10);
}

// The driver reports only the GPUs that the process may use.
void list_apertures(kfd_ioctl_get_process_apertures_new_args& call) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's interface passes addresses as integers
  auto* apertures = reinterpret_cast<kfd_process_device_apertures*>(call.kfd_process_device_apertures_ptr);
  unsigned count = 0;
  for (unsigned node = 0; node < 128 && count < call.num_of_nodes; ++node) {
    char render[32];
    std::snprintf(render, sizeof render, "/dev/dri/renderD%lu", node_value(node, "properties", "drm_render_minor "));
    // Not F_OK, which the device filter of Debian 11's runc refuses under a rule without mknod.
    if (access(render, R_OK) != 0 || is_renamed(render)) continue;
    const auto gpu_id = static_cast<std::uint32_t>(node_value(node, "gpu_id", ""));
    apertures[count++] = {1ULL << 48, (1ULL << 48) + UINT32_MAX, 2ULL << 48, (2ULL << 48) + UINT32_MAX,
                          1ULL << 24, (1ULL << 47) - 1,          gpu_id,     0};
  }
  call.num_of_nodes = count;
}

void answer(unsigned request, void* call) {
  static std::uint64_t handles = 0;
  static std::uint64_t mapped = 1 << 20;
  static unsigned events = 0;
  if (request == AMDKFD_IOC_GET_VERSION) {
    *static_cast<kfd_ioctl_get_version_args*>(call) = {1, 11};
  } else if (request == AMDKFD_IOC_GET_PROCESS_APERTURES_NEW) {
    list_apertures(*static_cast<kfd_ioctl_get_process_apertures_new_args*>(call));
  } else if (request == AMDKFD_IOC_ALLOC_MEMORY_OF_GPU) {
    auto& allocation = *static_cast<kfd_ioctl_alloc_memory_of_gpu_args*>(call);
    allocation.handle = ++handles;
    allocation.mmap_offset = __atomic_fetch_add(&mapped, (allocation.size + 4095) / 4096 * 4096, __ATOMIC_RELAXED);
  } else if (request == AMDKFD_IOC_MAP_MEMORY_TO_GPU || request == AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU) {
    auto& mapping = *static_cast<kfd_ioctl_map_memory_to_gpu_args*>(call);
    mapping.n_success = mapping.n_devices;
  } else if (request == AMDKFD_IOC_CREATE_EVENT) {
    auto& event = *static_cast<kfd_ioctl_create_event_args*>(call);
    event.event_page_offset = 4096;
    event.event_id = event.event_slot_index = ++events;
  } else if (request == AMDKFD_IOC_WAIT_EVENTS) {
    usleep(1000);
    static_cast<kfd_ioctl_wait_events_args*>(call)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
  } else if (request == AMDKFD_IOC_GET_CLOCK_COUNTERS) {
    static_cast<kfd_ioctl_get_clock_counters_args*>(call)->system_clock_freq = 1000000000;
  } else if (request == AMDKFD_IOC_AVAILABLE_MEMORY) {
    static_cast<kfd_ioctl_get_available_memory_args*>(call)->available = 1ULL << 30;
  } else if (request == AMDKFD_IOC_SET_XNACK_MODE) {
    static_cast<kfd_ioctl_set_xnack_mode_args*>(call)->xnack_enabled = 0;
  }
}

}  // namespace

extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return open_node(path, flags, mode);
}

int ioctl(int descriptor, unsigned long request, void* call) noexcept {
  if (descriptor != kfd) return static_cast<int>(syscall(SYS_ioctl, descriptor, request, call));
  answer(request, call);
  return 0;
}

// Debian 12's rocminfo runs "lsmod | grep amdgpu".
FILE* popen(const char* /*command*/, const char* /*mode*/) {
  static char modules[] = "amdgpu 1 0\n";
  return fmemopen(modules, sizeof modules - 1, "r");
}

int drmOpenRender(int minor) {
  char path[32];
  std::snprintf(path, sizeof path, "/dev/dri/renderD%d", minor);
  return open_node(path, O_RDWR, 0);
}

int amdgpu_device_initialize(int descriptor, std::uint32_t* major, std::uint32_t* minor, int** device) {
  *major = 3;
  *minor = 57;
  *device = static_cast<int*>(std::malloc(sizeof(int)));
  **device = dup(descriptor);  // as libdrm does; the caller closes its own
  return 0;
}

int amdgpu_device_deinitialize(int* /*device*/) {
  return 0;
}

int amdgpu_device_get_fd(const int* device) {
  return *device;
}

// Its first four words are the chip's id, its two revisions and its family. These are an MI210's.
int amdgpu_query_gpu_info(int* /*device*/, void* info) {
  const std::uint32_t words[] = {0x740f, 1, 0x3d, 141};
  std::memcpy(info, words, sizeof words);
  return 0;
}

const char* amdgpu_get_marketing_name(int* /*device*/) {
  return "Simulated AMD GPU";
}
}
