#include "hook/cgroup/device_filter.hpp"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/sys/error.hpp"

namespace rocport::hook {
namespace {

using Instructions = std::vector<bpf_insn>;

constexpr std::string_view kUseAnotherDoor = "use the rocport runtime or a CDI name, which put the rules in the spec";

// The kernel wants every unused byte of the union to be zero.
bpf_attr blank_request() {
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  return request;
}

long call_bpf(bpf_cmd command, bpf_attr& request, const char* step) {
  const long result = syscall(SYS_bpf, command, &request, sizeof request);
  if (result < 0) fail("cannot {} the container's device filter: {}; {}", step, std::strerror(errno), kUseAnotherDoor);
  return result;
}

std::uint64_t address_of(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data);
}

// Returns 1 for a read or write of one of `nodes`, and otherwise falls through with r1, the context, untouched. In C:
//
//   if ((ctx->access_type & ~((READ | WRITE) << 16)) != DEV_CHAR) goto theirs;  // 3 instructions
//   major = ctx->major, minor = ctx->minor;                                     // 2
//   if (major == 226 && minor == 128) return 1;                                 // 4 for each node
//   theirs: r0 = 0;                                                             // then the runtime's own program
//
// A jump counts the instructions that it skips.
Instructions allowing(const std::vector<DeviceNode>& nodes) {
  const auto load = [](std::uint8_t into, std::int16_t field) {
    return bpf_insn{BPF_LDX | BPF_MEM | BPF_W, static_cast<std::uint8_t>(into & 0xf), BPF_REG_1, field, 0};
  };
  const auto with_constant = [](int code, std::uint8_t target, unsigned constant, std::size_t skip = 0) {
    return bpf_insn{static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(target & 0xf), 0,
                    static_cast<std::int16_t>(skip), static_cast<std::int32_t>(constant)};
  };
  constexpr unsigned all_but_read_and_write = ~((BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16U);
  Instructions code = {load(BPF_REG_2, offsetof(bpf_cgroup_dev_ctx, access_type)),
                       with_constant(BPF_ALU | BPF_AND, BPF_REG_2, all_but_read_and_write),
                       with_constant(BPF_JMP | BPF_JNE, BPF_REG_2, BPF_DEVCG_DEV_CHAR, 2 + 4 * nodes.size()),
                       load(BPF_REG_2, offsetof(bpf_cgroup_dev_ctx, major)),
                       load(BPF_REG_3, offsetof(bpf_cgroup_dev_ctx, minor))};
  for (const DeviceNode& node : nodes) {
    code.insert(code.end(),
                {with_constant(BPF_JMP | BPF_JNE, BPF_REG_2, node.major, 3),
                 with_constant(BPF_JMP | BPF_JNE, BPF_REG_3, node.minor, 2),
                 with_constant(BPF_ALU64 | BPF_MOV, BPF_REG_0, 1), with_constant(BPF_JMP | BPF_EXIT, 0, 0)});
  }
  // A hardened program zeroes r0 by xor, which the verifier takes for a read.
  code.push_back(with_constant(BPF_ALU64 | BPF_MOV, BPF_REG_0, 0));
  return code;
}

Instructions read_back(const Fd& program) {
  bpf_prog_info facts{};
  bpf_attr request = blank_request();
  request.info = {static_cast<std::uint32_t>(program.get()), sizeof facts, address_of(&facts)};
  call_bpf(BPF_OBJ_GET_INFO_BY_FD, request, "read");
  Instructions code(facts.xlated_prog_len / sizeof(bpf_insn));
  facts = {.xlated_prog_len = facts.xlated_prog_len, .xlated_prog_insns = address_of(code.data())};
  call_bpf(BPF_OBJ_GET_INFO_BY_FD, request, "read");
  if (code.empty() || facts.xlated_prog_insns == 0) {
    fail("the kernel hides the container's device filter (net.core.bpf_jit_harden=2 with kernel.kptr_restrict=2); {}",
         kUseAnotherDoor);
  }
  return code;
}

// With net.core.bpf_jit_harden, constants come back blinded through r11, which only the kernel may name.
void rename_blinding_register(Instructions& code) {
  constexpr std::uint8_t blinding = 11;
  const auto uses = [&](std::uint8_t number) {
    return std::ranges::any_of(code,
                               [&](const bpf_insn& step) { return step.dst_reg == number || step.src_reg == number; });
  };
  if (!uses(blinding)) return;
  if (uses(BPF_REG_9)) {
    fail("the container's device filter is hardened and has no register to spare; {}", kUseAnotherDoor);
  }
  for (bpf_insn& step : code) {
    if (step.dst_reg == blinding) step.dst_reg = BPF_REG_9;
    if (step.src_reg == blinding) step.src_reg = BPF_REG_9;
  }
}

Fd load_program(const Instructions& code) {
  bpf_attr request = blank_request();
  request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  request.insn_cnt = code.size();
  request.insns = address_of(code.data());
  request.license = address_of("Apache");
  std::strncpy(request.prog_name, "rocport", sizeof request.prog_name);
  return Fd(call_bpf(BPF_PROG_LOAD, request, "extend"));
}

void extend_program(const Fd& cgroup, std::uint32_t id, std::uint32_t attach_flags, Instructions code) {
  bpf_attr request = blank_request();
  request.prog_id = id;
  const Fd old(call_bpf(BPF_PROG_GET_FD_BY_ID, request, "open"));
  Instructions rest = read_back(old);
  rename_blinding_register(rest);
  std::ranges::copy(rest, std::back_inserter(code));
  const Fd extended = load_program(code);

  request = blank_request();
  request.target_fd = cgroup.get();
  request.attach_bpf_fd = extended.get();
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = attach_flags;
  // A cgroup that takes only one program replaces it unasked.
  if ((attach_flags & BPF_F_ALLOW_MULTI) != 0) {
    request.attach_flags |= BPF_F_REPLACE;
    request.replace_bpf_fd = old.get();
  }
  call_bpf(BPF_PROG_ATTACH, request, "replace");
}

}  // namespace

void extend_device_filters(const Fd& cgroup, const std::vector<DeviceNode>& nodes) {
  std::array<std::uint32_t, 64> ids{};  // the kernel's limit for one cgroup
  bpf_attr request = blank_request();
  request.query.target_fd = cgroup.get();
  request.query.attach_type = BPF_CGROUP_DEVICE;
  request.query.prog_ids = address_of(ids.data());
  request.query.prog_cnt = ids.size();
  call_bpf(BPF_PROG_QUERY, request, "find");
  for (std::uint32_t at = 0; at < request.query.prog_cnt; ++at) {
    extend_program(cgroup, ids.at(at), request.query.attach_flags, allowing(nodes));
  }
}

}  // namespace rocport::hook
