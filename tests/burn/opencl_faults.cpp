// Preloaded between a program and a real OpenCL runtime, it spoils what passes. Variables say how:
//   FAULT=ACTION:PLACE  what happens, and in which call or kernel
//   FAULT_AFTER=N       not the first N times
//   FAULT_DEVICE=N      only in a process that opens the runtime's device N
//   POSE_AS=gpu         processors claim to be AMD's GPUs of 2 GiB, at the bus numbers of the reference machine
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#define REAL(name) (reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)))

namespace {

int opened_device = -1;

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool strikes(const char* action, const std::string& place) {
  static long times = 0;
  const std::string device = variable("FAULT_DEVICE");
  if (variable("FAULT") != action + (":" + place)) return false;
  if (!device.empty() && device != std::to_string(opened_device)) return false;
  return times++ >= std::strtol(variable("FAULT_AFTER").c_str(), nullptr, 10);
}

// Returns whether the call is to fail.
bool disturb(const std::string& place) {
  if (strikes("crash", place)) {
    std::puts("Memory access fault \x1b[31mby GPU");
    std::fflush(stdout);
    std::abort();
  }
  if (strikes("quit", place)) _exit(0);
  for (const bool hangs = strikes("hang", place); hangs; sleep(1)) {  // NOLINT(bugprone-infinite-loop)
    std::fputs("still waiting\n", stderr);
  }
  return strikes("fail", place);
}

int place_of(cl_device_id device) {
  cl_platform_id platform = nullptr;
  std::array<cl_device_id, 2> devices{};
  REAL(clGetPlatformIDs)(1, &platform, nullptr);
  REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, devices.size(), devices.data(), nullptr);
  return device == devices[0] ? 0 : 1;
}

template <typename Value>
cl_int answer(void* to, Value value) {
  std::memcpy(to, &value, sizeof value);
  return CL_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): OpenCL fixes these names.
cl_int clGetPlatformIDs(cl_uint most, cl_platform_id* platforms, cl_uint* count) {
  disturb("start");
  std::atexit([] { disturb("exit"); });
  return REAL(clGetPlatformIDs)(most, platforms, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info key, size_t size, void* value, size_t* whole_size) {
  if (variable("POSE_AS") == "gpu") {
    if (key == CL_DEVICE_TYPE) return answer<cl_device_type>(value, CL_DEVICE_TYPE_GPU);
    if (key == CL_DEVICE_VENDOR_ID) return answer<cl_uint>(value, 0x1002);
    if (key == CL_DEVICE_HOST_UNIFIED_MEMORY) return answer<cl_bool>(value, CL_FALSE);
    if (key == CL_DEVICE_GLOBAL_MEM_SIZE) return answer<cl_ulong>(value, 2UL << 30);
    // So that a tiny test has several blocks.
    if (key == CL_DEVICE_MAX_MEM_ALLOC_SIZE) return answer<cl_ulong>(value, 2 << 20);
    if (key == CL_DEVICE_TOPOLOGY_AMD) {
      cl_device_topology_amd place{};
      place.pcie.bus = static_cast<cl_char>(place_of(device) == 0 ? 0x3d : 0xda);
      return answer(value, place);
    }
  }
  return REAL(clGetDeviceInfo)(device, key, size, value, whole_size);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int* status) {
  opened_device = place_of(device);
  return REAL(clCreateCommandQueue)(context, device, properties, status);
}

cl_int clReleaseContext(cl_context context) {
  disturb("release");
  return REAL(clReleaseContext)(context);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* offset,
                              const size_t* all, const size_t* items, cl_uint waits, const cl_event* wait_for,
                              cl_event* event) {
  std::array<char, 64> name{};
  REAL(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, name.size(), name.data(), nullptr);
  if (disturb(name.data())) return CL_OUT_OF_RESOURCES;
  if (strikes("skip", name.data())) return CL_SUCCESS;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, all, items, waits, wait_for, event);
}

// The place is the number of bytes read.
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           void* to, cl_uint waits, const cl_event* wait_for, cl_event* event) {
  const cl_int status = REAL(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size, to, waits, wait_for, event);
  if (strikes("flip", std::to_string(size))) static_cast<unsigned char*>(to)[size / 2] ^= 1;
  return status;
}
// NOLINTEND(readability-identifier-naming)
