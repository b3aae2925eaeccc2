#include <sys/mman.h>

#include <algorithm>

#include "core/grant/node_plan.hpp"
#include "hook/cgroup/device_cgroup.hpp"
#include "hook/rocm/elf.hpp"
#include "hook/rocm/lending.hpp"
#include "hook/rocm/loader_cache.hpp"
#include "tests/unit/property.hpp"

namespace rocport::hook {
namespace {

std::optional<ElfFacts> facts_of(std::string_view bytes) {
  const Fd file(memfd_create("elf", MFD_CLOEXEC));
  write_all(file.get(), bytes, "elf");
  return read_elf(file, "the file");
}

// A small library with a soname, needs and versions of both kinds.
std::string sample_library() {
  const std::string cache = read_file(kLoaderCachePath, 16 * kMiB);
  for (const auto& entry : parse_loader_cache(cache, "cache").entries) {
    if (entry.name == "libdl.so.2" && entry.flags == native_library_flags()) {
      return read_file(std::string(entry.path), kMiB);
    }
  }
  fail("this machine's loader cache has no libdl.so.2");
}

// Cuts it, and overwrites a few bytes in the first `window` or the last.
std::string damage(std::string bytes, std::size_t window) {
  const auto below = [](std::size_t end) { return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, end)); };
  for (std::size_t left = below(12); left > 0; --left) {
    const std::size_t at = below(std::min(window, bytes.size()));
    bytes[below(2) == 0 ? at : bytes.size() - 1 - at] =
        *rc::gen::element<char>(0, 1, 0x7f, -1, static_cast<char>(below(256)));
  }
  return below(4) == 0 ? bytes.substr(0, below(bytes.size())) : bytes;
}

TEST_CASE("a library's headers are read") {
  const ElfFacts facts = *facts_of(sample_library());
  CHECK(facts.native);
  CHECK(facts.soname == "libdl.so.2");
  CHECK(facts.needed == std::vector<std::string>{"libc.so.6"});
  CHECK(facts.version_needs.at(0).version.starts_with("GLIBC_"));
  CHECK(facts.versions_defined.at(1).starts_with("GLIBC_2."));
  CHECK_FALSE(facts_of("/* GNU ld script */"));
}

TEST_CASE("a damaged ELF file is read or refused, never more") {
  const std::string library = sample_library();
  int refused = 0;
  check_property("damage", [&] { refused += error_of([&] { facts_of(damage(library, 3000)); }).empty() ? 0 : 1; });
  CHECK(refused > 20);
  for (std::size_t size = 4; size < 8192; size += 97) {
    CHECK_FAILS(facts_of(library.substr(0, size)), "damaged ELF file");
  }
}

TEST_CASE("a damaged loader cache is read or refused, never more") {
  const std::string cache = read_file(kLoaderCachePath, 16 * kMiB);
  int refused = 0;
  check_property("damage", [&] {
    const std::string bytes = damage(cache, 200);
    refused += error_of([&] { write_loader_cache(parse_loader_cache(bytes, "cache")); }).empty() ? 0 : 1;
  });
  CHECK(refused > 20);
}

TEST_CASE("our order is ldconfig's") {
  const std::string bytes = read_file(kLoaderCachePath, 16 * kMiB);
  const LoaderCache theirs = parse_loader_cache(bytes, "cache");
  LoaderCache ours = theirs;
  std::ranges::stable_sort(ours.entries, {}, &LoaderCache::Entry::name);
  REQUIRE(ours.entries != theirs.entries);
  sort_for_loader(ours);
  const std::string written = write_loader_cache(ours);
  CHECK(parse_loader_cache(written, "cache").entries == theirs.entries);
}

TEST_CASE("every entry written is found again, the earlier of two first") {
  check_property("round trip", [] {
    const auto names = *rc::gen::container<std::vector<std::string>>(
        rc::gen::container<std::string>(rc::gen::elementOf(std::string("al.-129"))));
    LoaderCache cache{.hardware_folders = {"x86-64-v3"}};
    for (const std::string& name : names) cache.entries.push_back({name, "/first", 0x303});
    for (const std::string& name : names) cache.entries.push_back({name, "/second", 0x303});
    sort_for_loader(cache);
    const std::string bytes = write_loader_cache(cache);
    const LoaderCache read = parse_loader_cache(bytes, "cache");
    RC_ASSERT(read.hardware_folders == cache.hardware_folders);
    for (const std::string& name : names) RC_ASSERT(entries_named(read, name).front().path == "/first");
  });
}

TEST_CASE("the old cache format, alone and before the new one") {
  using namespace std::string_literals;
  const std::string old = "ld.so-1.7.0\0\1\0\0\0\3\3\0\0\5\0\0\0\0\0\0\0"s;
  const std::string alone = old + "/lib/liba.so\0"s;
  CHECK(parse_loader_cache(alone, "cache").entries.at(0) == LoaderCache::Entry{"liba.so", "/lib/liba.so", 0x303});
  const std::string both = old + "\0\0\0\0"s + write_loader_cache({{{"libb.so", "/lib/libb.so", 0x303}}});
  CHECK(parse_loader_cache(both, "cache").entries.at(0).path == "/lib/libb.so");
}

TEST_CASE("a group is found among any other lines") {
  check_property("noise", [](const std::string& noise, std::uint16_t gid) {
    RC_PRE(!contains(noise, "render"));
    RC_ASSERT(!find_group(noise, "render"));
    RC_ASSERT(find_group(fmt::format("{}\nrender:x:{}:\r\n{}", noise, gid, noise), "render") == gid);
  });
}

TEST_CASE("only the container's own cgroups are widened") {
  using Paths = std::vector<std::string>;
  CHECK(cgroups_of_container("/docker/abc", "/engine", "abc") == Paths{"/docker/abc"});
  CHECK(cgroups_of_container("/m/libpod-abc.scope/container", "/engine", "abc") ==
        Paths{"/m/libpod-abc.scope", "/m/libpod-abc.scope/container"});
  CHECK(cgroups_of_container("/m/session.scope/abc", "/engine", "abc") == Paths{"/m/session.scope/abc"});
  CHECK(cgroups_of_container("/m/abc.scope/payload", "/m/abc.scope/monitor", "abc") == Paths{"/m/abc.scope/payload"});
  CHECK(cgroups_of_container("/engine", "/engine", "abc").empty());
}

}  // namespace
}  // namespace rocport::hook
