#include "burn/opencl.hpp"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

// The function of that name, with the type that the headers give it.
#define OPENCL(name) (reinterpret_cast<decltype(&(name))>(opencl_function(#name)))
#define CHECKED(name, ...) check_status(#name, OPENCL(name)(__VA_ARGS__))
#define CREATED(name, release, ...) created(#name, OPENCL(name), OPENCL(release), __VA_ARGS__)

namespace rocport::burn {
namespace {

constexpr cl_uint kAmdVendor = 0x1002;

// Empty if it loads. A bundled build replaces dlopen() by a function that loads nothing.
std::string why_not_loaded(const char* library, int scope) {
  return dlmopen(LM_ID_BASE, library, RTLD_NOW | scope) != nullptr ? "" : dlerror();
}

const std::string& why_no_loader() {
  static const std::string why = why_not_loaded("libOpenCL.so.1", RTLD_GLOBAL);
  return why;
}

// By the usual search, so that a preloaded tracer comes first, as it would in a program that links the loader.
void* opencl_function(const char* name) {
  if (!why_no_loader().empty()) fail("cannot load OpenCL: {}", why_no_loader());
  void* const function = dlsym(RTLD_DEFAULT, name);
  if (function == nullptr) fail("libOpenCL.so.1 has no {}, so it is older than OpenCL 1.2", name);
  return function;
}

void check_status(const char* call, cl_int status) {
  if (status == CL_SUCCESS) return;
  const bool is_short =
      status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY;
  fail("{} failed with OpenCL's error {}{}", call, status,
       is_short ? ", which can mean that memory ran out; if others use it, give a smaller --memory" : "");
}

template <typename Object>
Handle created(const char* call, auto create, cl_int (*release)(Object), auto... arguments) {
  cl_int status = CL_SUCCESS;
  const Object object = create(arguments..., &status);
  check_status(call, status);
  return {object, release};
}

// `ask` takes the last three arguments of one of OpenCL's queries. Empty if that has no answer.
std::string text_answer(const auto& ask) {
  std::size_t size = 0;
  if (ask(0, nullptr, &size) != CL_SUCCESS) return "";
  std::string text(size, '\0');
  return ask(size, text.data(), nullptr) == CL_SUCCESS ? std::string(trim(text.c_str())) : "";
}

std::string device_text(cl_device_id id, cl_device_info key) {
  return text_answer([&](auto... rest) { return OPENCL(clGetDeviceInfo)(id, key, rest...); });
}

template <typename Value>
Value device_value(cl_device_id id, cl_device_info key) {
  Value value{};
  CHECKED(clGetDeviceInfo, id, key, sizeof value, &value, nullptr);
  return value;
}

void add_amds_attributes(cl_device_id id, Device& device) {
  device.model = device_text(id, CL_DEVICE_BOARD_NAME_AMD);
  cl_device_topology_amd place{};
  if (OPENCL(clGetDeviceInfo)(id, CL_DEVICE_TOPOLOGY_AMD, sizeof place, &place, nullptr) == CL_SUCCESS) {
    device.location =
        fmt::format("{:02x}:{:02x}.{:x}", place.pcie.bus & 0xff, place.pcie.device & 0x1f, place.pcie.function & 7);
  }
  // All that is free, and the largest piece.
  std::array<std::size_t, 2> kib{};
  if (OPENCL(clGetDeviceInfo)(id, CL_DEVICE_GLOBAL_FREE_MEMORY_AMD, sizeof kib, kib.data(), nullptr) == CL_SUCCESS) {
    device.free_bytes = std::min<std::uint64_t>(device.memory_bytes, kib[0] * 1024);
  }
}

Device describe_device(cl_device_id id) {
  Device device{.is_gpu = (device_value<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
                .is_amds = device_value<cl_uint>(id, CL_DEVICE_VENDOR_ID) == kAmdVendor,
                .name = device_text(id, CL_DEVICE_NAME),
                .memory_bytes = device_value<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE),
                .largest_buffer = device_value<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                .uses_system_memory = device_value<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE};
  device.free_bytes = device.memory_bytes;
  if (device.is_amds) add_amds_attributes(id, device);
  return device;
}

// OpenCL reports an empty list as the error `none`.
template <typename Id>
std::vector<Id> listed_ids(const char* call, cl_int none, const auto& ask) {
  cl_uint count = 0;
  const cl_int status = ask(0, nullptr, &count);
  if (status != none) check_status(call, status);
  std::vector<Id> ids(status == none ? 0 : count);
  if (!ids.empty()) check_status(call, ask(count, ids.data(), nullptr));
  return ids;
}

struct Survey {
  std::vector<Device> devices;
  std::vector<cl_device_id> ids;
  bool has_rocm = false;
};

Survey survey_platforms() {
  Survey survey;
  const auto platforms =
      listed_ids<cl_platform_id>("clGetPlatformIDs", CL_PLATFORM_NOT_FOUND_KHR, OPENCL(clGetPlatformIDs));
  for (unsigned place = 0; place < platforms.size(); ++place) {
    cl_platform_id platform = platforms[place];
    const bool is_rocm = text_answer([&](auto... rest) {
                           return OPENCL(clGetPlatformInfo)(platform, CL_PLATFORM_NAME, rest...);
                         }) == "AMD Accelerated Parallel Processing";
    survey.has_rocm |= is_rocm;
    const auto ask = [&](auto... rest) {
      return OPENCL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU, rest...);
    };
    for (cl_device_id id : listed_ids<cl_device_id>("clGetDeviceIDs", CL_DEVICE_NOT_FOUND, ask)) {
      Device& device = survey.devices.emplace_back(describe_device(id));
      device.index = survey.ids.size();
      device.platform = place;
      device.is_on_rocm = is_rocm;
      // Its features follow the target, as in gfx90a:sramecc+:xnack-.
      if (is_rocm) device.name = device.name.substr(0, device.name.find(':'));
      survey.ids.push_back(id);
    }
  }
  return survey;
}

cl_command_queue as_queue(const Handle& queue) {
  return static_cast<cl_command_queue>(queue.get());
}

}  // namespace

Listing list_devices() {
  if (!why_no_loader().empty()) {
    return {{}, fmt::format("OpenCL's loader is missing ({}); install ocl-icd-libopencl1 or ocl-icd", why_no_loader())};
  }
  Survey survey = survey_platforms();
  if (survey.has_rocm) return {std::move(survey.devices), ""};
  // The loader passes over a runtime that it cannot load, and does not say why.
  const std::string why = why_not_loaded("libamdocl64.so", RTLD_LOCAL);
  if (why.empty()) {
    return {std::move(survey.devices),
            "ROCm's OpenCL runtime loads, but offers no platform; see that a file in /etc/OpenCL/vendors names "
            "libamdocl64.so, and that `rocminfo` works"};
  }
  return {std::move(survey.devices),
          fmt::format("ROCm's OpenCL runtime does not load ({}); {}", why,
                      contains(why, "executable stack")
                          ? "set GLIBC_TUNABLES=glibc.rtld.execstack=2"
                          : "the host needs AMD's rocm-opencl-runtime, in a ROCm that this system can load")};
}

Session::Session(const Device& device) {
  const Survey survey = survey_platforms();
  if (device.index >= survey.ids.size() || survey.devices[device.index].name != device.name ||
      survey.devices[device.index].location != device.location) {
    fail("OpenCL no longer lists this device");
  }
  cl_device_id id = survey.ids[device.index];
  device_ = id;
  context_ = CREATED(clCreateContext, clReleaseContext, nullptr, 1, &id, nullptr, nullptr);
}

void Session::build(const char* source, const std::string& options) {
  program_ = CREATED(clCreateProgramWithSource, clReleaseProgram, static_cast<cl_context>(context_.get()), 1, &source,
                     nullptr);
  auto* const program = static_cast<cl_program>(program_.get());
  auto* const id = static_cast<cl_device_id>(device_);
  const cl_int status = OPENCL(clBuildProgram)(program, 1, &id, options.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return;
  const std::string log = text_answer(
      [&](auto... rest) { return OPENCL(clGetProgramBuildInfo)(program, id, CL_PROGRAM_BUILD_LOG, rest...); });
  const char* const chosen = std::getenv("TMPDIR");
  const char* const scratch = chosen != nullptr ? chosen : "/tmp";
  if (access(scratch, W_OK) != 0) fail_errno("the compiler cannot write to {}", quote(scratch));
  fail("the compiler gives OpenCL's error {}: {}", status, log.substr(0, 500));
}

void Session::open_queue() {
  queue_ = CREATED(clCreateCommandQueue, clReleaseCommandQueue, static_cast<cl_context>(context_.get()),
                   static_cast<cl_device_id>(device_), 0);
}

Handle Session::kernel(const char* name) {
  return CREATED(clCreateKernel, clReleaseKernel, static_cast<cl_program>(program_.get()), name);
}

Handle Session::buffer(std::size_t bytes) {
  return CREATED(clCreateBuffer, clReleaseMemObject, static_cast<cl_context>(context_.get()), CL_MEM_READ_WRITE, bytes,
                 nullptr);
}

void Session::launch(const Handle& kernel, std::size_t groups, std::size_t items,
                     std::initializer_list<Argument> arguments) {
  auto* const id = static_cast<cl_kernel>(kernel.get());
  cl_uint place = 0;
  for (const Argument& each : arguments) {
    const void* const value = each.number != nullptr ? each.number : static_cast<const void*>(&each.memory);
    CHECKED(clSetKernelArg, id, place++, each.size, value);
  }
  const std::size_t all = groups * items;
  CHECKED(clEnqueueNDRangeKernel, as_queue(queue_), id, 1, nullptr, &all, &items, 0, nullptr, nullptr);
}

void Session::finish() {
  CHECKED(clFinish, as_queue(queue_));
}

void Session::write(const Handle& buffer, std::span<const std::byte> bytes) {
  CHECKED(clEnqueueWriteBuffer, as_queue(queue_), static_cast<cl_mem>(buffer.get()), CL_TRUE, 0, bytes.size(),
          bytes.data(), 0, nullptr, nullptr);
}

void Session::read(const Handle& buffer, std::size_t offset, std::span<std::byte> bytes) {
  CHECKED(clEnqueueReadBuffer, as_queue(queue_), static_cast<cl_mem>(buffer.get()), CL_TRUE, offset, bytes.size(),
          bytes.data(), 0, nullptr, nullptr);
}

}  // namespace rocport::burn
