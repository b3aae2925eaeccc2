#include "agent/labels/driver_query.hpp"

#include <amdgpu_drm.h>
#include <xf86drm.h>

#include <array>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"

namespace rocport::agent {
namespace {

using NamedNumber = std::pair<unsigned, std::string_view>;

// By number, as Debian 12's header lacks the later ones.
constexpr std::array<NamedNumber, 16> kFamilies = {{{110, "SI"},
                                                    {120, "CI"},
                                                    {125, "KV"},
                                                    {130, "VI"},
                                                    {135, "CZ"},
                                                    {141, "AI"},
                                                    {142, "RV"},
                                                    {143, "NV"},
                                                    {144, "VGH"},
                                                    {145, "GC_11_0_0"},
                                                    {146, "YC"},
                                                    {148, "GC_11_0_1"},
                                                    {149, "GC_10_3_6"},
                                                    {150, "GC_11_5_0"},
                                                    {151, "GC_10_3_7"},
                                                    {152, "GC_12_0_0"}}};

constexpr std::array<NamedNumber, 10> kFirmwareBlocks = {{
    {AMDGPU_INFO_FW_VCE, "VCE"},
    {AMDGPU_INFO_FW_UVD, "UVD"},
    {AMDGPU_INFO_FW_GMC, "MC"},
    {AMDGPU_INFO_FW_GFX_ME, "ME"},
    {AMDGPU_INFO_FW_GFX_PFP, "PFP"},
    {AMDGPU_INFO_FW_GFX_CE, "CE"},
    {AMDGPU_INFO_FW_GFX_RLC, "RLC"},
    {AMDGPU_INFO_FW_GFX_MEC, "MEC"},
    {AMDGPU_INFO_FW_SMC, "SMC"},
    {AMDGPU_INFO_FW_SDMA, "SDMA0"},
}};

template <typename Answer>
std::optional<Answer> ask(const Fd& node, unsigned query, unsigned firmware_type = 0) {
  Answer answer{};
  drm_amdgpu_info request{};
  request.return_pointer = reinterpret_cast<std::uintptr_t>(&answer);
  request.return_size = sizeof answer;
  request.query = query;
  request.query_fw.fw_type = firmware_type;
  if (drmCommandWrite(node.get(), DRM_AMDGPU_INFO, &request, sizeof request) != 0) return std::nullopt;
  return answer;
}

}  // namespace

DriverAnswers query_driver(const HostPaths& paths, const Gpu& gpu) {
  const std::string path = fmt::format("{}/dri/renderD{}", paths.dev, gpu.render_minor);
  const Fd node = open_file(path, O_RDWR);
  const auto device = ask<drm_amdgpu_info_device>(node, AMDGPU_INFO_DEV_INFO);
  if (!device) fail_errno("the driver does not describe {}", path);
  DriverAnswers answers;
  for (const auto& [number, name] : kFamilies) {
    if (number == device->family) answers.family = name;
  }
  for (const auto& [type, block] : kFirmwareBlocks) {
    if (const auto firmware = ask<drm_amdgpu_info_firmware>(node, AMDGPU_INFO_FW_VERSION, type)) {
      answers.firmware.push_back({block, firmware->ver, firmware->feature});
    }
  }
  return answers;
}

}  // namespace rocport::agent
