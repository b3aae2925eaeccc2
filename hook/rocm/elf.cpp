#include "hook/rocm/elf.hpp"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {
namespace {

// Far above what any real file has.
constexpr std::size_t kMostRecords = 4096;
constexpr std::size_t kLongestString = 4096;

// Reads in blocks rather than by mmap, where a file cut short under us would be a SIGBUS.
class ElfBytes {
 public:
  ElfBytes(const Fd& file, std::string_view name) : file_(file), name_(name), size_(status_of(file).st_size) {}

  [[noreturn]] void refuse(std::string_view fault) const {
    fail("{} is a damaged ELF file: {}", printable(name_), fault);
  }

  bool starts_with(std::string_view magic) { return rest_of_block(0).starts_with(magic); }

  void require(std::uint64_t offset, std::uint64_t length) const {
    if (offset > size_ || length > size_ - offset) refuse("it is cut short");
  }

  template <typename Record>
  Record record(std::uint64_t offset) {
    if (++records_ > kMostRecords) refuse("its tables are too long");
    std::array<char, sizeof(Record)> bytes;
    for (std::size_t done = 0; done < bytes.size();) {
      const std::size_t copied = rest_of_block(offset + done).copy(bytes.data() + done, bytes.size() - done);
      if (copied == 0) refuse("it is cut short");
      done += copied;
    }
    return std::bit_cast<Record>(bytes);
  }

  std::string text(std::uint64_t offset) {
    std::string found;
    while (found.size() <= kLongestString) {
      const std::string_view part = rest_of_block(offset + found.size());
      if (part.empty()) refuse("it is cut short");
      const std::size_t end = part.find('\0');
      found += part.substr(0, end);
      if (end != std::string_view::npos) return found;
    }
    refuse("a name has no end");
  }

 private:
  static constexpr std::size_t kBlock = 4096;

  std::string_view rest_of_block(std::uint64_t offset) {
    if (offset > INT64_MAX - kBlock) return {};
    const auto [block, is_new] = blocks_.try_emplace(offset / kBlock);
    std::string& bytes = block->second;
    if (is_new) {
      bytes.resize(kBlock);
      const ssize_t count = pread(file_.get(), bytes.data(), kBlock, static_cast<off_t>(offset - offset % kBlock));
      if (count < 0) fail_errno("cannot read {}", printable(name_));
      bytes.resize(count);
    }
    return std::string_view(bytes).substr(std::min(offset % kBlock, bytes.size()));
  }

  const Fd& file_;
  std::string_view name_;
  std::uint64_t size_;
  std::map<std::uint64_t, std::string> blocks_;
  std::size_t records_ = 0;
};

// The dynamic section and the tables that it points to.
class DynamicSection {
 public:
  DynamicSection(ElfBytes& bytes, const Elf64_Ehdr& header) : bytes_(bytes) {
    if (header.e_phnum != 0 && header.e_phentsize != sizeof(Elf64_Phdr)) bytes.refuse("its segments have an odd size");
    for (unsigned at = 0; at < header.e_phnum; ++at) {
      const auto segment = bytes.record<Elf64_Phdr>(header.e_phoff + at * sizeof(Elf64_Phdr));
      if (segment.p_type == PT_LOAD) loads_.push_back(segment);
      if (segment.p_type != PT_DYNAMIC) continue;
      for (std::uint64_t done = 0; done < segment.p_filesz; done += sizeof(Elf64_Dyn)) {
        const auto entry = bytes.record<Elf64_Dyn>(segment.p_offset + done);
        if (entry.d_tag == DT_NULL) break;
        values_.emplace(entry.d_tag, entry.d_un.d_val);
      }
    }
    // The loader maps these whole, so a file that ends early would crash the program that uses it.
    for (const Elf64_Phdr& load : loads_) {
      if (load.p_filesz != 0) bytes.require(load.p_offset, load.p_filesz);
    }
  }

  std::vector<std::string> strings(Elf64_Sxword tag) {
    std::vector<std::string> found;
    for (auto [entry, end] = values_.equal_range(tag); entry != end; ++entry) found.push_back(string(entry->second));
    return found;
  }

  std::vector<VersionNeed> version_needs() {
    std::vector<VersionNeed> needs;
    walk(table(DT_VERNEED), &Elf64_Verneed::vn_next, [&](const Elf64_Verneed& file, std::uint64_t at) {
      if (file.vn_cnt == 0) return;
      walk(at + file.vn_aux, &Elf64_Vernaux::vna_next, [&](const Elf64_Vernaux& version, std::uint64_t) {
        if ((version.vna_flags & VER_FLG_WEAK) == 0) needs.push_back({string(file.vn_file), string(version.vna_name)});
      });
    });
    return needs;
  }

  std::vector<std::string> versions_defined() {
    std::vector<std::string> versions;
    walk(table(DT_VERDEF), &Elf64_Verdef::vd_next, [&](const Elf64_Verdef& version, std::uint64_t at) {
      versions.push_back(string(bytes_.record<Elf64_Verdaux>(at + version.vd_aux).vda_name));
    });
    return versions;
  }

 private:
  // Tables are given by their address in memory.
  std::optional<std::uint64_t> table(Elf64_Sxword tag) const {
    const auto entry = values_.find(tag);
    if (entry == values_.end()) return std::nullopt;
    for (const Elf64_Phdr& load : loads_) {
      if (entry->second >= load.p_vaddr && entry->second - load.p_vaddr < load.p_filesz) {
        return load.p_offset + (entry->second - load.p_vaddr);
      }
    }
    bytes_.refuse("a table lies outside its segments");
  }

  std::string string(std::uint64_t offset) {
    const auto strings = table(DT_STRTAB);
    const auto size = values_.find(DT_STRSZ);
    if (!strings || size == values_.end() || offset >= size->second) bytes_.refuse("a name lies outside its table");
    return bytes_.text(*strings + offset);
  }

  template <typename Record, typename Visit>
  void walk(std::optional<std::uint64_t> at, Elf64_Word Record::*next, const Visit& visit) {
    while (at) {
      const auto entry = bytes_.record<Record>(*at);
      visit(entry, *at);
      at = entry.*next == 0 ? std::nullopt : std::optional(*at + entry.*next);
    }
  }

  ElfBytes& bytes_;
  std::vector<Elf64_Phdr> loads_;
  std::multimap<Elf64_Sxword, std::uint64_t> values_;
};

}  // namespace

std::optional<ElfFacts> read_elf(const Fd& file, std::string_view name) {
  ElfBytes bytes(file, name);
  if (!bytes.starts_with(ELFMAG)) return std::nullopt;
  const auto header = bytes.record<Elf64_Ehdr>(0);
  ElfFacts facts{.machine = header.e_machine};
  facts.native = header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB &&
                 header.e_machine == native_machine();
  if (!facts.native) return facts;
  DynamicSection dynamic(bytes, header);
  facts.soname = join(dynamic.strings(DT_SONAME), "");
  facts.needed = dynamic.strings(DT_NEEDED);
  facts.search_path = join(dynamic.strings(DT_RUNPATH), ":");
  if (facts.search_path.empty()) facts.search_path = join(dynamic.strings(DT_RPATH), ":");
  facts.version_needs = dynamic.version_needs();
  facts.versions_defined = dynamic.versions_defined();
  return facts;
}

std::vector<std::string> search_folders(const ElfFacts& facts, const std::string& path) {
  std::vector<std::string> folders;
  for (std::string_view folder : split(facts.search_path, ':')) {
    for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
      if (folder.starts_with(origin)) folders.push_back(parent_of(path).append(folder.substr(origin.size())));
    }
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  return folders;
}

std::string machine_name(unsigned machine) {
  const std::map<unsigned, std::string> names = {{EM_X86_64, "x86-64"}, {EM_386, "i386"},    {EM_AARCH64, "arm64"},
                                                 {EM_ARM, "arm"},       {EM_PPC64, "ppc64"}, {EM_RISCV, "riscv"}};
  return names.contains(machine) ? names.at(machine) : fmt::format("ELF machine {}", machine);
}

unsigned native_machine() {
#if defined(__x86_64__)
  return EM_X86_64;
#elif defined(__aarch64__)
  return EM_AARCH64;
#else
#error "rocport supports x86-64 and arm64"
#endif
}

}  // namespace rocport::hook
