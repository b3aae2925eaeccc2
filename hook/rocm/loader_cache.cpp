#include "hook/rocm/loader_cache.hpp"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/sys/error.hpp"
#include "hook/rocm/elf.hpp"

namespace rocport::hook {
namespace {

constexpr std::string_view kOldMagic = "ld.so-1.7.0";
constexpr std::string_view kNewMagic = "glibc-ld.so.cache1.1";
constexpr std::uint32_t kExtensionMagic = 0xeaa42174;
constexpr std::uint32_t kHardwareFoldersTag = 1;
constexpr std::uint8_t kLittleEndian = 2;
constexpr std::size_t kOldHeaderSize = 16;

struct OldEntry {
  std::int32_t flags;
  std::uint32_t name;
  std::uint32_t path;
};

struct NewHeader {
  std::array<char, 20> magic;
  std::uint32_t entry_count;
  std::uint32_t strings_size;
  std::uint8_t byte_order;
  std::array<std::uint8_t, 3> padding;
  std::uint32_t extensions;
  std::array<std::uint32_t, 3> unused;
};

struct NewEntry {
  OldEntry basic;
  std::uint32_t os_version;
  std::uint64_t hardware;
};

struct Extensions {
  std::uint32_t magic;
  std::uint32_t count;
};

struct ExtensionSection {
  std::uint32_t tag;
  std::uint32_t flags;
  std::uint32_t offset;
  std::uint32_t size;
};

static_assert(sizeof(NewHeader) == 48 && sizeof(NewEntry) == 24);

class CacheBytes {
 public:
  CacheBytes(std::string_view bytes, std::string_view name) : bytes_(bytes), name_(name), budget_(4 * bytes.size()) {}

  [[noreturn]] void refuse(std::string_view fault) const { fail("{} is a damaged loader cache: {}", name_, fault); }

  bool has(std::uint64_t offset, std::string_view magic) const {
    return offset <= bytes_.size() && bytes_.substr(offset).starts_with(magic);
  }

  template <typename Record>
  Record record(std::uint64_t offset) const {
    if (offset + sizeof(Record) > bytes_.size()) refuse("it is cut short");
    Record value;
    std::memcpy(&value, bytes_.data() + offset, sizeof value);
    return value;
  }

  std::string_view text(std::uint64_t offset) {
    const std::size_t end = bytes_.find('\0', offset);
    if (end == std::string_view::npos) refuse("a name lies outside it");
    // Entries may share strings, so a small file could otherwise stand for gigabytes.
    if (end - offset > budget_) refuse("its names overlap beyond reason");
    budget_ -= end - offset;
    return bytes_.substr(offset, end - offset);
  }

  LoaderCache::Entry entry(const OldEntry& basic, std::uint64_t strings, std::uint64_t hardware) {
    return {text(strings + basic.name), text(strings + basic.path), basic.flags, hardware};
  }

 private:
  std::string_view bytes_;
  std::string_view name_;
  std::size_t budget_;
};

LoaderCache read_new_format(CacheBytes& bytes, std::uint64_t start) {
  const auto header = bytes.record<NewHeader>(start);
  if (header.byte_order != 0 && header.byte_order != kLittleEndian) bytes.refuse("it is for another byte order");
  LoaderCache cache;
  cache.entries.reserve(std::min<std::uint32_t>(header.entry_count, 1 << 14));
  for (std::uint64_t at = 0; at < header.entry_count; ++at) {
    const auto entry = bytes.record<NewEntry>(start + sizeof header + at * sizeof(NewEntry));
    cache.entries.push_back(bytes.entry(entry.basic, start, entry.hardware));
  }
  if (header.extensions == 0) return cache;
  const auto extensions = bytes.record<Extensions>(header.extensions);
  for (std::uint64_t at = 0; extensions.magic == kExtensionMagic && at < extensions.count; ++at) {
    const auto section =
        bytes.record<ExtensionSection>(header.extensions + sizeof extensions + at * sizeof(ExtensionSection));
    if (section.tag != kHardwareFoldersTag) continue;
    for (std::uint64_t done = 0; done < section.size; done += sizeof(std::uint32_t)) {
      cache.hardware_folders.push_back(bytes.text(start + bytes.record<std::uint32_t>(section.offset + done)));
    }
    break;
  }
  return cache;
}

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

// Without leading zeros, so that the longer run is the larger number.
std::string_view take_digits(std::string_view& text) {
  std::string_view digits = text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
  text.remove_prefix(digits.size());
  while (digits.starts_with('0')) digits.remove_prefix(1);
  return digits;
}

// The loader's order: descending, with digits above all else and runs of them compared as numbers.
bool comes_before(const LoaderCache::Entry& first, const LoaderCache::Entry& second) {
  std::string_view one = first.name;
  std::string_view other = second.name;
  // Neighbours share most of their names. A run of digits must be compared whole.
  std::size_t same = std::ranges::mismatch(one, other).in1 - one.begin();
  while (same > 0 && is_digit(one[same - 1])) --same;
  one.remove_prefix(same);
  other.remove_prefix(same);
  while (!one.empty() && !other.empty()) {
    if (is_digit(one[0]) != is_digit(other[0])) return is_digit(one[0]);
    if (is_digit(one[0])) {
      const std::string_view left = take_digits(one);
      const std::string_view right = take_digits(other);
      if (left != right) return std::pair(left.size(), left) > std::pair(right.size(), right);
      continue;
    }
    if (one[0] != other[0]) return one[0] > other[0];
    one.remove_prefix(1);
    other.remove_prefix(1);
  }
  return !one.empty();
}

template <typename Record>
void append_record(std::string& bytes, const Record& record) {
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
}

}  // namespace

LoaderCache parse_loader_cache(std::string_view bytes, std::string_view name) {
  if (bytes.empty()) return {};
  CacheBytes file(bytes, name);
  if (file.has(0, kNewMagic)) return read_new_format(file, 0);
  if (!file.has(0, kOldMagic)) file.refuse("it has no known format");
  const std::uint64_t count = file.record<std::uint32_t>(kOldHeaderSize - sizeof(std::uint32_t));
  const std::uint64_t end = kOldHeaderSize + count * sizeof(OldEntry);
  if (const std::uint64_t aligned = (end + 7) / 8 * 8; file.has(aligned, kNewMagic)) {
    return read_new_format(file, aligned);
  }
  LoaderCache cache;
  for (std::uint64_t at = kOldHeaderSize; at < end; at += sizeof(OldEntry)) {
    cache.entries.push_back(file.entry(file.record<OldEntry>(at), end, 0));
  }
  return cache;
}

void sort_for_loader(LoaderCache& cache) {
  if (!std::ranges::is_sorted(cache.entries, comes_before)) std::ranges::stable_sort(cache.entries, comes_before);
}

LoaderCache merge_caches(const std::vector<LoaderCache::Entry>& first, const LoaderCache& second) {
  LoaderCache merged{.hardware_folders = second.hardware_folders};
  merged.entries.reserve(first.size() + second.entries.size());
  std::ranges::merge(first, second.entries, std::back_inserter(merged.entries), comes_before);
  return merged;
}

std::span<const LoaderCache::Entry> entries_named(const LoaderCache& cache, std::string_view name) {
  const auto [first, last] =
      std::equal_range(cache.entries.begin(), cache.entries.end(), LoaderCache::Entry{name}, comes_before);
  return {first, last};
}

std::string write_loader_cache(const LoaderCache& cache) {
  const std::size_t strings_start = sizeof(NewHeader) + cache.entries.size() * sizeof(NewEntry);
  std::string bytes;
  // Room that is never written costs nothing.
  bytes.reserve(8 * strings_start);
  bytes.resize(strings_start);
  const auto store = [&](std::string_view text) {
    const auto offset = static_cast<std::uint32_t>(bytes.size());
    bytes.append(text).push_back('\0');
    return offset;
  };
  for (std::size_t at = sizeof(NewHeader); const LoaderCache::Entry& entry : cache.entries) {
    const std::uint32_t path = store(entry.path);
    const std::uint32_t name =
        entry.path.ends_with(entry.name) ? path + entry.path.size() - entry.name.size() : store(entry.name);
    const NewEntry record{{entry.flags, name, path}, 0, entry.hardware};
    std::memcpy(&bytes[std::exchange(at, at + sizeof record)], &record, sizeof record);
  }
  std::string folders;
  for (const std::string_view folder : cache.hardware_folders) append_record(folders, store(folder));
  bytes.resize((bytes.size() + 3) / 4 * 4);

  NewHeader header{.entry_count = static_cast<std::uint32_t>(cache.entries.size()),
                   .strings_size = static_cast<std::uint32_t>(bytes.size() - strings_start),
                   .byte_order = kLittleEndian};
  kNewMagic.copy(header.magic.data(), header.magic.size());
  if (!folders.empty()) {
    header.extensions = bytes.size();
    append_record(bytes, Extensions{kExtensionMagic, 1});
    const auto offset = static_cast<std::uint32_t>(bytes.size() + sizeof(ExtensionSection));
    append_record(bytes, ExtensionSection{kHardwareFoldersTag, 0, offset, static_cast<std::uint32_t>(folders.size())});
    bytes += folders;
  }
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

std::int32_t native_library_flags() {
  return native_machine() == EM_X86_64 ? 0x0303 : 0x0a03;
}

std::vector<std::string> default_library_folders() {
  const std::string triplet = native_machine() == EM_X86_64 ? "x86_64-linux-gnu" : "aarch64-linux-gnu";
  return {"/lib/" + triplet, "/usr/lib/" + triplet, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};
}

}  // namespace rocport::hook
