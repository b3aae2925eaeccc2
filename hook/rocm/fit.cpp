#include "hook/rocm/fit.hpp"

#include <algorithm>
#include <set>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "core/sys/version.hpp"
#include "hook/rocm/names.hpp"

namespace rocport::hook {
namespace {

// "GLIBCXX_3.4.29" is the family "GLIBCXX_" and {3, 4, 29}.
std::pair<std::string_view, Version> split_symbol_version(std::string_view name) {
  const std::size_t number = name.rfind('_') + 1;
  return {name.substr(0, number), leading_version(name.substr(number))};
}

std::string newest_of_family(const std::vector<std::string>& versions, std::string_view like) {
  std::string newest;
  for (const std::string& version : versions) {
    const auto [family, number] = split_symbol_version(version);
    if (family == split_symbol_version(like).first && number > split_symbol_version(newest).second) newest = version;
  }
  return newest;
}

// As "needs GLIBC_2.38 from libc.so.6, and …"; empty if the library will do.
std::string lacking_version(const Need& need, const ElfFacts& library) {
  // The loader only warns of a library that has no versions at all.
  if (library.versions_defined.empty()) return "";
  std::vector<std::string> lacking = need.versions;
  std::erase_if(lacking,
                [&](const auto& version) { return std::ranges::count(library.versions_defined, version) != 0; });
  if (lacking.empty()) return "";
  // The last in text order belongs to the family that people know: GLIBCXX rather than CXXABI.
  const auto numbered = std::find_if(lacking.rbegin(), lacking.rend(), [](const std::string& name) {
    return !split_symbol_version(name).second.empty();
  });
  const std::string needed = numbered == lacking.rend() ? lacking.back() : newest_of_family(lacking, *numbered);
  const std::string present = newest_of_family(library.versions_defined, needed);
  return fmt::format("needs {} from {}, and the image's has {}", printable(needed), printable(need.soname),
                     present.empty() ? "no such version" : printable(present));
}

struct Fault {
  std::string text;
  // Set if the file at fault stands in for a library that the image lacks.
  std::string lent_as;
  bool of_libc = false;
};

// What loading one file into an empty process would come to.
struct Load {
  std::vector<Fault> faults;
  // The needs that the image does not meet, and the tree's own search paths do not either.
  std::vector<const Need*> lent;
};

class Loader {
 public:
  Loader(const TreeScan& scan, const LibraryLookup& image_library)
      : scan_(scan), image_library_(image_library), answers_(scan.needs.size()) {
    std::map<std::string_view, std::size_t> numbers;
    for (const Need& need : scan.needs) {
      sonames_.push_back(numbers.try_emplace(need.soname, numbers.size()).first->second);
    }
  }

  // Breadth first, and a soname that is loaded stays, as the real one has it. Where the tree finds its own copy, the
  // image's is read only for outdated().
  Load load(std::uint32_t first, bool notes_outdated) {
    Load result;
    if (first == kNoFile) return result;
    std::vector<std::pair<std::uint32_t, std::string_view>> queue = {{first, ""}};
    std::vector<std::optional<bool>> is_from_image(sonames_.size());
    for (std::size_t at = 0; at < queue.size(); ++at) {
      const auto [place, asked_as] = queue[at];
      const ScannedFile& file = scan_.files[place];
      if (!file.flaw.empty()) result.faults.push_back({file.flaw});
      for (const std::uint32_t number : file.needs) {
        const Need& need = scan_.needs[number];
        std::optional<bool>& source = is_from_image[sonames_[number]];
        if (!source && need.file != kNoFile) source = !need.by_search_path;
        const bool prefers_image = need.file == kNoFile || source == true;
        static const Answer unasked;
        const Answer& image = prefers_image || !need.by_search_path || notes_outdated ? answer_to(number) : unasked;
        if (image.has && prefers_image) {
          if (!image.fault.empty()) result.faults.push_back(fault_of(file, asked_as, image.fault, need));
        } else if (need.file == kNoFile) {
          const char* const reason = is_part_of_glibc(need.soname) ? "a part of glibc that the image lacks"
                                                                   : "which neither the image nor the host has";
          result.faults.push_back(
              fault_of(file, asked_as, fmt::format("needs {}, {}", printable(need.soname), reason), need));
        } else {
          if (image.has && !image.fault.empty()) outdated_.emplace(need.soname);
          if (!image.has && !need.by_search_path) result.lent.push_back(&need);
          if (std::ranges::count(queue, need.file, &decltype(queue)::value_type::first) == 0) {
            queue.emplace_back(need.file, need.soname);
          }
        }
      }
    }
    return result;
  }

  // The image's libraries that are too old for the tree, which brings and finds its own.
  const std::set<std::string>& outdated() const { return outdated_; }

 private:
  struct Answer {
    bool has = false;
    std::string fault;
  };

  const Answer& answer_to(std::uint32_t number) {
    std::optional<Answer>& answer = answers_[number];
    if (answer) return *answer;
    const Need& need = scan_.needs[number];
    try {
      auto known = libraries_.find(need.soname);
      if (known == libraries_.end()) known = libraries_.emplace(need.soname, image_library_(need.soname)).first;
      const std::optional<ElfFacts>& library = known->second;
      return answer.emplace(library && library->native ? Answer{true, lacking_version(need, *library)} : Answer());
    } catch (const Error& error) {
      return answer.emplace(Answer{true, fmt::format("needs {}, and {}", printable(need.soname), error.what())});
    }
  }

  Fault fault_of(const ScannedFile& file, std::string_view asked_as, std::string_view text, const Need& need) const {
    const bool of_libc = need.soname == "libc.so.6";
    if (is_within(file.path, scan_.tree)) {
      return {fmt::format("{} {}", printable(base_name(file.path)), text), "", of_libc};
    }
    return {fmt::format("the image lacks {}, and the host's {} {}", printable(asked_as), printable(file.path), text),
            std::string(asked_as), of_libc};
  }

  const TreeScan& scan_;
  const LibraryLookup& image_library_;
  std::map<std::string_view, std::optional<ElfFacts>> libraries_;
  // For each need: a number for its soname, and what the image has for it.
  std::vector<std::size_t> sonames_;
  std::vector<std::optional<Answer>> answers_;
  std::set<std::string> outdated_;
};

// A fault of the tree's own comes first, since no package cures that.
std::string explain(std::vector<Fault> faults) {
  std::ranges::stable_sort(faults, {},
                           [](const Fault& fault) { return std::pair(!fault.lent_as.empty(), !fault.of_libc); });
  if (faults.front().lent_as.empty()) return faults.front().text;
  std::set<std::string> packages;
  for (const Fault& fault : faults) packages.insert(printable(package_of(fault.lent_as)));
  return fmt::format("{}; install {} in the image, as Debian and Ubuntu name them", faults.front().text,
                     join({packages.begin(), packages.end()}, " "));
}

}  // namespace

Fit fit_tree(const TreeScan& scan, const LibraryLookup& image_library) {
  Loader loader(scan, image_library);
  std::vector<Fault> vetoes;
  for (const Offer& offer : scan.libraries) {
    if (is_core_library(last_name(offer.path))) {
      std::ranges::move(loader.load(offer.file, true).faults, std::back_inserter(vetoes));
    }
  }
  if (!vetoes.empty()) fail("{}", explain(std::move(vetoes)));

  Fit fit;
  if (!loader.outdated().empty()) {
    fit.notes.push_back(
        fmt::format("ROCm brings its own {}; a program that loads the image's older one first will fail",
                    first_few({loader.outdated().begin(), loader.outdated().end()})));
  }
  std::map<std::string, std::vector<std::string>> left_out;
  std::map<std::uint32_t, Load> loads;
  const auto sift = [&](const std::vector<Offer>& offers) {
    std::vector<std::string> usable;
    for (const Offer& offer : offers) {
      // A library is offered under several names.
      const auto [known, is_new] = loads.try_emplace(offer.file);
      if (is_new) known->second = loader.load(offer.file, false);
      const Load& load = known->second;
      if (!load.faults.empty()) {
        left_out[explain(load.faults)].push_back(offer.path);
        continue;
      }
      usable.push_back(offer.path);
      for (const Need* need : load.lent) fit.side_libraries.try_emplace(need->soname, scan.files[need->file].path);
    }
    return usable;
  };
  fit.libraries = sift(scan.libraries);
  fit.tools = sift(scan.tools);
  sift(scan.helpers);
  for (const std::string& path : fit.libraries) fit.side_libraries.erase(std::string(last_name(path)));

  constexpr std::size_t most_notes = 5;
  std::vector<std::string> others;
  for (const auto& [reason, paths] : left_out) {
    if (fit.notes.size() < most_notes) {
      fit.notes.push_back(fmt::format("this image cannot load ROCm's {}: {}", first_few(paths), reason));
    } else {
      others.insert(others.end(), paths.begin(), paths.end());
    }
  }
  if (!others.empty()) fit.notes.push_back(fmt::format("nor can it load {}", first_few(others)));
  return fit;
}

}  // namespace rocport::hook
