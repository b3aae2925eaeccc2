// A HIP program. It launches no kernel, since the stand-in for the driver could not run one.
//   hip-program list            prints the number of GPUs, then each one's PCI address
//   hip-program compile TARGET  compiles a kernel with hipRTC, and writes the code object to standard output
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

// The build has no ROCm to take these from. Each returns 0 for success.
extern "C" {
int hipGetDeviceCount(int* count);
int hipDeviceGetPCIBusId(char* address, int size, int device);
int hiprtcCreateProgram(void** program, const char* source, const char* name, int header_count, const char** headers,
                        const char** header_names);
int hiprtcCompileProgram(void* program, int option_count, const char** options);
int hiprtcGetCodeSize(void* program, std::size_t* size);
int hiprtcGetCode(void* program, char* code);
}

namespace {

constexpr int kNoDevice = 100;  // hipErrorNoDevice
constexpr const char* kKernel =
    "extern \"C\" __global__ void double_each(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }";

void must(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s failed with %d\n", call, status);
  std::exit(1);
}

void list_gpus() {
  int count = 0;
  const int status = hipGetDeviceCount(&count);
  if (status != kNoDevice) must(status, "hipGetDeviceCount");
  std::printf("%d\n", count);
  for (int device = 0; device < count; ++device) {
    std::array<char, 32> address{};
    must(hipDeviceGetPCIBusId(address.data(), address.size(), device), "hipDeviceGetPCIBusId");
    std::puts(address.data());
  }
}

void compile_for(const std::string& target) {
  void* program = nullptr;
  must(hiprtcCreateProgram(&program, kKernel, "kernel.hip", 0, nullptr, nullptr), "hiprtcCreateProgram");
  const std::string option = "--offload-arch=" + target;
  const char* options = option.c_str();
  must(hiprtcCompileProgram(program, 1, &options), "hiprtcCompileProgram");
  std::size_t size = 0;
  must(hiprtcGetCodeSize(program, &size), "hiprtcGetCodeSize");
  std::string code(size, '\0');
  must(hiprtcGetCode(program, code.data()), "hiprtcGetCode");
  std::fwrite(code.data(), 1, code.size(), stdout);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "list") {
    list_gpus();
  } else if (argc == 3 && std::string_view(argv[1]) == "compile") {
    compile_for(argv[2]);
  } else {
    return 2;
  }
}
