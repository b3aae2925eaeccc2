#include <set>

#include "core/sys/files.hpp"
#include "hook/rocm/names.hpp"
#include "hook/rocm/plan.hpp"
#include "hook/rocm/scan_store.hpp"
#include "tests/unit/scratch.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::hook {
namespace {

// ROCr needs the host's libelf and libdrm, and the tree's libstdc++. The debugger and the solver are optional.
TreeScan small_tree(bool with_search_path = false) {
  return {.tree = "/opt/rocm-6.3.0",
          .files = {{"/opt/rocm-6.3.0/lib/libhsa-runtime64.so.1.14", {0, 1, 2, 7}},
                    {"/usr/lib/libelf-0.192.so", {3}},
                    {"/opt/rocm-6.3.0/lib/libstdc++.so.6.0.33", {0}},
                    {"/opt/rocm-6.3.0/bin/rocminfo", {4}},
                    {"/opt/rocm-6.3.0/bin/rocgdb", {5}},
                    {"/opt/rocm-6.3.0/lib/libhipsolver.so.0", {6}},
                    {"/opt/rocm-6.3.0/lib/libamdocl64.so", {4}},
                    {"/usr/lib/libdrm_amdgpu.so.1.0", {}},
                    {"/opt/rocm-6.3.0/lib/libamd_smi.so", {}}},
          .needs = {{"libc.so.6", {"GLIBC_2.17"}},
                    {"libelf.so.1", {}, 1},
                    {"libstdc++.so.6", {"GLIBCXX_3.4.32"}, 2, with_search_path},
                    {"libc.so.6", {"GLIBC_2.38"}},
                    {"libhsa-runtime64.so.1", {}, 0},
                    {"libpython3.so"},
                    {"libc.so.6", {"GLIBC_2.39"}},
                    {"libdrm_amdgpu.so.1", {}, 7}},
          .libraries = {{"lib/libhsa-runtime64.so.1", 0},
                        {"lib/libstdc++.so.6", 2},
                        {"lib/libhipsolver.so.0", 5},
                        {"lib/libamdocl64.so", 6},
                        {"lib/libamd_smi.so", 8}},
          .tools = {{"bin/rocminfo", 3}, {"bin/rocgdb", 4}, {"bin/rocm-smi"}}};
}

using Libraries = std::map<std::string, std::vector<std::string>>;
const Libraries kGlibc238 = {{"libc.so.6", {"GLIBC_2.17", "GLIBC_2.38"}}};
const Libraries kGlibc236 = {{"libc.so.6", {"GLIBC_2.17", "GLIBC_2.36"}}};
const Libraries kOldLibstdcxx = {{"libstdc++.so.6", {"GLIBCXX_3.4.30"}}};

Libraries operator+(Libraries some, const Libraries& more) {
  some.insert(more.begin(), more.end());
  return some;
}

ImageFacts image_with(const Libraries& libraries, const std::set<std::string>& files = {"/usr/bin", "/usr/local/bin"}) {
  return {.library = [=](const std::string& soname) -> std::optional<ImageLibrary> {
            if (!libraries.contains(soname)) return std::nullopt;
            return ImageLibrary{"/lib/" + soname, {.native = true, .versions_defined = libraries.at(soname)}};
          },
          .has = [=](const std::string& path) { return files.contains(path); },
          .program_folders = {"/usr/local/bin", "/usr/bin", "/app/bin"}};
}

RocmPlan plan_for(const ImageFacts& image, const TreeScan& scan = small_tree()) {
  return plan_rocm(scan, image);
}

// The cache's paths for a name, first the one that wins.
std::string cached(const RocmPlan& plan, std::string_view name) {
  const LoaderCache cache = parse_loader_cache(plan.loader_cache, "cache");
  std::vector<std::string> paths;
  for (const LoaderCache::Entry& entry : entries_named(cache, name)) paths.emplace_back(entry.path);
  return join(paths, " ");
}

TEST_CASE("the verdict rests on the core libraries, as the loader will load them") {
  const std::vector<std::tuple<Libraries, bool, const char*>> rows = {
      {kGlibc238, false, ""},
      {kGlibc236, false,
       "the image lacks libelf.so.1, and the host's /usr/lib/libelf-0.192.so needs GLIBC_2.38 from libc.so.6, and the "
       "image's has GLIBC_2.36; install libelf1 in the image, as Debian and Ubuntu name them"},
      {kGlibc236 + Libraries{{"libelf.so.1", {}}}, false, ""},
      {kGlibc238 + kOldLibstdcxx, false,
       "libhsa-runtime64.so.1.14 needs GLIBCXX_3.4.32 from libstdc++.so.6, and the image's has GLIBCXX_3.4.30"},
      {kGlibc238 + kOldLibstdcxx, true, ""},
      {kGlibc236 + kOldLibstdcxx, false,
       "libhsa-runtime64.so.1.14 needs GLIBCXX_3.4.32 from libstdc++.so.6, and the image's has GLIBCXX_3.4.30"},
      {{}, false, "libhsa-runtime64.so.1.14 needs libc.so.6, a part of glibc that the image lacks"},
  };
  for (const auto& row : rows) {
    CHECK(error_of([&] { plan_for(image_with(std::get<0>(row)), small_tree(std::get<1>(row))); }) == std::get<2>(row));
  }
  CHECK(contains(plan_for(image_with(kGlibc238 + kOldLibstdcxx), small_tree(true)).notes.at(0), "its own libstdc++"));
}

TEST_CASE("any other file that cannot load is left out and noted") {
  TreeScan scan = small_tree();
  scan.files[8].flaw = "it is damaged";
  const RocmPlan plan = plan_for(image_with(kGlibc238), scan);
  CHECK(plan.tools == std::vector<std::string>{"rocminfo", "rocm-smi"});
  CHECK(cached(plan, "libhipsolver.so.0").empty());
  for (const char* part :
       {"bin/rocgdb: rocgdb needs libpython3.so, which neither the image nor the host has",
        "lib/libhipsolver.so.0: libhipsolver.so.0 needs GLIBC_2.39", "libamd_smi.so: it is damaged"}) {
    CHECK(contains(join(plan.notes, "\n"), part));
  }
}

TEST_CASE("the loader cache only gains entries") {
  const auto changed = [](
                           const Libraries& libraries, const std::function<void(ImageFacts&)>& change = [](auto&) {}) {
    ImageFacts image = image_with(kGlibc238 + libraries);
    change(image);
    return image;
  };
  const auto with_entry = [&](const char* name, const char* path) {
    return changed({}, [&](ImageFacts& image) { image.cache.entries = {{name, path, native_library_flags()}}; });
  };
  const Libraries own_rocr = {{"libhsa-runtime64.so.1", {}}, {"libstdc++.so.6", {}}};
  const auto replacing = [](ImageFacts& image) { image.own_rocm = "/lib/libhsa-runtime64.so.1"; };
  const std::vector<std::tuple<ImageFacts, const char*, const char*>> rows = {
      {changed({}), "libhsa-runtime64.so.1", "/opt/rocm/lib/libhsa-runtime64.so.1"},
      {changed({}), "libelf.so.1", "/opt/rocport/lib/libelf.so.1"},
      {changed({{"libelf.so.1", {}}}), "libelf.so.1", ""},
      {changed({}), "libdrm_amdgpu.so", "/opt/rocport/lib/libdrm_amdgpu.so"},
      {changed({{"libdrm_amdgpu.so", {}}}), "libdrm_amdgpu.so", ""},
      {with_entry("libtool.so", "/opt/rocm_tools/lib/libtool.so"), "libtool.so", "/opt/rocm_tools/lib/libtool.so"},
      {with_entry("libelf.so.1", "/gone/libelf.so.1"), "libelf.so.1", "/opt/rocport/lib/libelf.so.1 /gone/libelf.so.1"},
      {changed(own_rocr, replacing), "libhsa-runtime64.so.1", "/opt/rocm/lib/libhsa-runtime64.so.1"},
      {changed(own_rocr, replacing), "libstdc++.so.6", ""},
      {changed({}), "libamd_smi.so", "/opt/rocm/lib/libamd_smi.so"},
      {changed({}, [](ImageFacts& image) { image.has_own_smi = true; }), "libamd_smi.so", ""},
  };
  for (const auto& [image, name, paths] : rows) CHECK(cached(plan_for(image), name) == paths);
}

TEST_CASE("an image's library is read only where the answer counts") {
  const auto is_read = [](const TreeScan& scan, const char* name, std::int32_t flags) {
    ImageFacts image = image_with(kGlibc238 + Libraries{{name, {}}}, {"/lib/own"});
    image.cache.entries = {{name, "/lib/own", flags}};
    bool read = false;
    image.library = [&, inner = image.library](const std::string& soname) {
      read |= soname == name;
      return inner(soname);
    };
    CHECK(cached(plan_for(image, scan), name) == "/lib/own");
    return read;
  };
  CHECK(!is_read(small_tree(), "libamd_smi.so", native_library_flags()));
  CHECK(is_read(small_tree(), "libamd_smi.so", 1));
  // Only the debugger needs it, and finds the tree's copy unless it has no search path.
  for (const bool with_search_path : {false, true}) {
    TreeScan scan = small_tree();
    scan.needs[5] = {"libpython3.so", {}, 8, with_search_path};
    CHECK(is_read(scan, "libpython3.so", native_library_flags()) == !with_search_path);
  }
}

TEST_CASE("tools are linked where they hide none of the image's") {
  const std::vector<std::tuple<std::set<std::string>, bool, const char*>> rows = {
      {{"/usr/bin", "/usr/local/bin"}, false, "/usr/bin: rocminfo rocm-smi"},
      {{"/usr/bin", "/usr/local/bin"}, true, "/usr/local/bin: rocminfo rocm-smi"},
      {{"/usr/bin", "/usr/bin/rocminfo"}, false, "/usr/bin: rocm-smi"},
      {{"/usr/bin", "/app/bin/rocm-smi"}, false, "/usr/bin: rocminfo"},
      {{"/bin", "/app/bin"}, false, "/app/bin: rocminfo rocm-smi"},
      {{}, false, ": "},
  };
  for (const auto& [files, read_only, links] : rows) {
    ImageFacts image = image_with(kGlibc238, files);
    image.is_on_read_only_mount = read_only;
    const RocmPlan plan = plan_for(image);
    CHECK(plan.tool_folder + ": " + join(plan.tools, " ") == links);
  }
}

TEST_CASE("OpenCL's platform is added unless the image names it") {
  ImageFacts image = image_with(kGlibc238);
  CHECK(plan_for(image).adds_opencl_vendor);
  image.has_amd_opencl_vendor = true;
  CHECK(!plan_for(image).adds_opencl_vendor);
}

TEST_CASE("trees are tried from the default on, or from the newest that matches") {
  const std::vector<RocmTree> trees = {{"d", {6, 20, 0}}, {"c", {6, 2, 4}}, {"b", {6, 2, 0}, true}, {"a", {5, 7}}};
  const std::vector<std::pair<Version, const char*>> rows = {{{}, "bdca"}, {{6}, "dcb"}, {{6, 2}, "cb"}, {{7}, ""}};
  for (const auto& [wanted, order] : rows) {
    std::string paths;
    for (const RocmTree& tree : trees_to_try(trees, wanted)) paths += tree.path;
    CHECK(paths == order);
  }
}

TEST_CASE("a soname gives its package") {
  const std::map<std::string, std::string> rows = {{"libdrm_amdgpu.so.1", "libdrm-amdgpu1"},
                                                   {"libstdc++.so.6", "libstdc++6"},
                                                   {"libgcc_s.so.1", "libgcc-s1"},
                                                   {"libz3.so.4", "libz3-4"},
                                                   {"libz.so.1", "zlib1g"}};
  for (const auto& [soname, package] : rows) CHECK(package_of(soname) == package);
}

TEST_CASE("a stored scan is read back whole or not at all") {
  TreeScan scan = small_tree(true);
  const std::string bytes = encode_scan(scan);
  CHECK(encode_scan(decode_scan(bytes)) == bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    CHECK(!error_of([&] { decode_scan(bytes.substr(0, size)); }).empty());
  }
  scan.needs[1].file = 99;
  CHECK_FAILS(decode_scan(encode_scan(scan)), "damaged");
}

TEST_CASE("a scan stays current however a search path spells a file's place") {
  const Scratch tree;
  const std::string library = tree.write("lib/liba.so", "one");
  TreeScan scan = scan_tree(tree.path(), [] {});
  REQUIRE(std::ranges::count(scan.watched_paths, library) == 1);
  std::ranges::replace(scan.watched_paths, library, tree.path("lib//liba.so"));
  CHECK(is_current(scan));
  tree.write("lib/liba.so", "another");
  CHECK_FALSE(is_current(scan));
}

}  // namespace
}  // namespace rocport::hook
