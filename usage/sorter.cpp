#include "usage/sorter.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/sys/error.hpp"

namespace rocport::usage {
namespace {

using NamesSize = std::uint32_t;

constexpr std::size_t kRunBlock = 256 * std::size_t{1024};
constexpr const char* kRunFile = "the report's temporary file, in TMPDIR or /var/tmp";

template <typename Value>
Value value_at(const char* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

Figures figures_after(std::string_view names) {
  return value_at<Figures>(names.data() + names.size());
}

Fd open_run_file() {
  // /tmp is often memory.
  const char* folder = std::getenv("TMPDIR");
  std::string path = fmt::format("{}/rocport.XXXXXX", folder != nullptr && *folder != '\0' ? folder : "/var/tmp");
  Fd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file) fail_errno("cannot make {}", kRunFile);
  unlink(path.c_str());
  return file;
}

class RunReader {
 public:
  RunReader(const Fd& file, off_t start, off_t end) : file_(file.get()), offset_(start), end_(end) {}

  // Moves to the next record, if there is one.
  bool advance() {
    if (at_ == block_.size() && offset_ == end_) return false;
    const auto size = value_at<NamesSize>(take(sizeof(NamesSize)));
    names_ = {take(size + sizeof(Figures)), size};
    return true;
  }

  std::string_view names() const { return names_; }

 private:
  const char* take(std::size_t size) {
    if (block_.size() - at_ < size) {
      const std::size_t kept = block_.erase(0, std::exchange(at_, 0)).size();
      const off_t more = std::min(static_cast<off_t>(std::max(size, kRunBlock) - kept), end_ - offset_);
      block_.resize(kept + more);
      if (pread(file_, &block_[kept], more, offset_) != more || block_.size() < size) fail("cannot read {}", kRunFile);
      offset_ += more;
    }
    return &block_[std::exchange(at_, at_ + size)];
  }

  int file_;
  off_t offset_;
  off_t end_;
  std::string block_;
  std::size_t at_ = 0;
  std::string_view names_;
};

}  // namespace

void TallySorter::add(std::string_view names, const Figures& figures) {
  const auto size = static_cast<NamesSize>(names.size());
  const std::size_t record = sizeof size + size + sizeof figures;
  if (!records_.empty() && records_.size() + record > run_bytes_) spill();
  // All at once, since names_ points into it.
  if (records_.empty()) records_.reserve(std::max(run_bytes_, record));
  records_.append(reinterpret_cast<const char*>(&size), sizeof size);
  names_.emplace_back(records_.data() + records_.size(), size);
  records_.append(names).append(reinterpret_cast<const char*>(&figures), sizeof figures);
}

void TallySorter::finish() {
  if (file_) return spill();
  sort();
}

void TallySorter::sort() {
  std::ranges::sort(names_);
}

void TallySorter::spill() {
  sort();
  if (!file_) file_ = open_run_file();
  std::string block;
  for (const std::string_view names : names_) {
    block.append(names.data() - sizeof(NamesSize), sizeof(NamesSize) + names.size() + sizeof(Figures));
    if (block.size() < kRunBlock) continue;
    write_all(file_.get(), block, kRunFile);
    block.clear();
  }
  write_all(file_.get(), block, kRunFile);
  run_ends_.push_back((run_ends_.empty() ? 0 : run_ends_.back()) + std::ssize(records_));
  records_.clear();
  names_.clear();
}

void TallySorter::for_each(const Tallies::Sink& visit) const {
  for (const std::string_view names : names_) visit(names, figures_after(names));
  std::vector<RunReader> runs;
  runs.reserve(run_ends_.size());
  std::vector<RunReader*> heap;
  for (off_t start = 0; const off_t end : run_ends_) {
    if (runs.emplace_back(file_, std::exchange(start, end), end).advance()) heap.push_back(&runs.back());
  }
  std::ranges::make_heap(heap, std::greater(), &RunReader::names);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater(), &RunReader::names);
    visit(heap.back()->names(), figures_after(heap.back()->names()));
    if (heap.back()->advance()) {
      std::ranges::push_heap(heap, std::greater(), &RunReader::names);
    } else {
      heap.pop_back();
    }
  }
}

}  // namespace rocport::usage
