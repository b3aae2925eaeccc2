#include "hook/rocm/choice.hpp"

#include <algorithm>
#include <set>

#include "core/sys/error.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"
#include "hook/plan/image_files.hpp"
#include "hook/rocm/forecast.hpp"
#include "hook/rocm/names.hpp"
#include "hook/rocm/own_rocm.hpp"
#include "hook/rocm/scan_store.hpp"

namespace rocport::hook {
namespace {

constexpr const char* kLoaderSettings = "/etc/ld.so.conf";
constexpr const char* kLoaderDropIn = "/etc/ld.so.conf.d/zz-rocport.conf";

// `text_for` gets the file's present text, which is empty if there is no such file.
ImageWrite plan_write(const Image& image, const char* path,
                      const std::function<std::string(const std::string&)>& text_for) {
  ImageWrite write{path};
  try {
    const Fd found = image.find(path);
    const bool exists = found && S_ISREG(status_of(found).st_mode);
    const std::string present = exists ? read_image_file(found, path).value_or("") : "";
    write.bytes = text_for(present);
    write.is_so_already = exists && present == write.bytes;
    write.replaces = exists ? status_of(found).st_ino : 0;
  } catch (const Error& error) {
    write.trouble = error.what();
  }
  return write;
}

std::string including_our_drop_in(const std::string& settings) {
  if (contains(settings, "ld.so.conf.d/*.conf") || contains(settings, kLoaderDropIn)) return settings;
  return fmt::format("{}{}include {}\n", settings, settings.empty() || settings.ends_with('\n') ? "" : "\n",
                     kLoaderDropIn);
}

void plan_writes(RocmPlan& plan, const Container& container, const Image& image) {
  const auto with_text = [&](const char* path, const std::string& text) {
    return plan_write(image, path, [&](const std::string& /*present*/) { return text; });
  };
  if (plan.adds_opencl_vendor) plan.opencl_vendor = with_text("/etc/OpenCL/vendors/zz-rocport.icd", "libamdocl64.so\n");
  if (plan.loader_cache.empty()) return;
  const Fd cache = image.find(kLoaderCachePath);
  if (!cache) plan.empty_cache = with_text(kKeptCache, "");
  plan.moves_cache = !container.read_only_root && !has_mount_flag(image.root(), ST_RDONLY);
  if (!plan.moves_cache) return;
  plan.for_ldconfig = {with_text(kLoaderDropIn, plan.loader_folders),
                       plan_write(image, kLoaderSettings, including_our_drop_in)};
}

// One attempt, which keeps away from the places that earlier ones hung in.
class Chooser {
 public:
  Chooser(const RocmRequest& request, const Image& image, const HostPaths& paths, const std::vector<std::string>& hung,
          const Progress& progress, std::vector<TreeScan>& fresh)
      : request_(request), image_(image), paths_(paths), hung_(hung), progress_(progress), fresh_(fresh) {}

  RocmPlan choose(const Container& container, const std::vector<std::string>& prefixes) {
    search_image(container, prefixes);
    if (is_automatic() && !facts_.own_rocm.empty()) {
      return {fmt::format("the image's own ({}), so the host's is not lent", printable(facts_.own_rocm))};
    }
    for (const std::string& place : places(prefixes)) {
      if (may_touch(place)) add_rocm_trees(trees_, place, paths_);
      // No other place can hold a better one than the default, or than a version given in full.
      const auto best = std::ranges::find_if(trees_, [&](const RocmTree& tree) {
        return request_.version.empty() ? tree.is_default
                                        : tree.version.size() >= 3 && tree.version == request_.version;
      });
      if (auto plan = best == trees_.end() ? std::nullopt : try_tree(*best)) return std::move(*plan);
    }
    rank_rocm_trees(trees_);
    for (const RocmTree& tree : trees_to_try(trees_, request_.version)) {
      if (auto plan = try_tree(tree)) return std::move(*plan);
    }
    return without_tree();
  }

 private:
  bool is_automatic() const { return request_.kind == RocmRequest::Kind::automatic; }

  bool may_touch(const std::string& place) const {
    if (std::ranges::count(hung_, place) != 0) return false;
    progress_(place);
    return true;
  }

  // Where trees may be. None of them is touched.
  const std::vector<std::string>& places(const std::vector<std::string>& prefixes) {
    if (!places_) {
      places_ = may_touch(paths_.opt) ? rocm_places(paths_, prefixes) : prefixes;
      progress_("");
    }
    return *places_;
  }

  void search_image(const Container& container, const std::vector<std::string>& prefixes) {
    const OwnRocm own = find_own_rocm(image_, container, [&] {
      // On a host with only the driver, the sweep would take a third of the hook's time and decide nothing.
      if (places(prefixes).empty()) return false;
      read_image(container);
      if (auto scan = last_stored_scan(paths_); scan && libraries_) forecast_.emplace(std::move(*scan), facts_);
      return true;
    });
    if (!is_automatic() && !facts_.library && !places(prefixes).empty()) read_image(container);
    cut_short_ = own.cut_short;
    facts_.has_own_smi = own.has_smi;
    facts_.own_rocm = own.path;
    if (own.path.empty() && libraries_) try_loader([&] { facts_.own_rocm = libraries_->find_core_library(); });
  }

  // Trouble with the image's loader matters only once there is a tree to lend.
  void try_loader(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      image_error_ = error.what();
    }
  }

  void read_image(const Container& container) {
    facts_ = {.library = [this](const std::string& soname) { return libraries_.value().find(soname); },
              .has = [this](const std::string& path) { return !!find_in_root(image_.root(), path); },
              .program_folders = program_folders(container),
              .is_on_read_only_mount = has_mount_flag(image_.root(), ST_RDONLY)};
    try_loader([&] { facts_.library_folders = libraries_.emplace(image_, facts_.cache).folders(); });
    const ImageListing vendors = list_image_folder(find_in_root(image_.root(), "/etc/OpenCL/vendors"), 100);
    facts_.has_amd_opencl_vendor =
        std::ranges::any_of(vendors.names, [](const std::string& name) { return name.starts_with("amdocl"); });
  }

  std::optional<RocmPlan> try_tree(const RocmTree& tree) {
    if (!tried_.insert(tree.path).second || !may_touch(tree.path)) return std::nullopt;
    try {
      if (forecast_ && forecast_->scan().tree == tree.path) {
        if (is_current(forecast_->scan())) return plan_with(tree, forecast_->scan());
      } else if (const auto stored = stored_scan(paths_, tree.path); stored && is_current(*stored)) {
        return plan_with(tree, *stored);
      }
      return plan_with(tree, fresh_.emplace_back(scan_tree(tree.path, [&] { progress_(tree.path); })));
    } catch (const Error& error) {
      refusals_.push_back(fmt::format("the host's {} cannot serve this image: {}", describe(tree), error.what()));
      return std::nullopt;
    }
  }

  std::optional<RocmPlan> plan_with(const RocmTree& tree, const TreeScan& scan) {
    const auto is_core = [](const Offer& offer) { return is_core_library(last_name(offer.path)); };
    // What is left of a removed release is no stand-in for one that does not fit.
    if (!refusals_.empty() && std::ranges::none_of(scan.libraries, is_core)) return std::nullopt;
    progress_("");
    if (!image_error_.empty()) throw Error(image_error_);
    if (!scan.files.empty()) libraries_.value().require_native_glibc();
    RocmPlan plan = forecast_ ? forecast_->plan(scan, facts_) : plan_rocm(scan, facts_);
    plan.summary = fmt::format("the host's {}, read-only", describe(tree));
    if (!hung_.empty()) plan.notes.push_back(describe_hung(hung_));
    plan.notes.insert(plan.notes.end(), refusals_.begin(), refusals_.end());
    if (cut_short_ && !plan.replaces_own) {
      plan.notes.emplace_back(
          "the image is too large to search it all for a ROCm of its own; if it has one, set rocport.rocm=none");
    }
    return plan;
  }

  RocmPlan without_tree() const {
    const std::string also_hung = hung_.empty() ? "" : "; and " + describe_hung(hung_);
    if (!refusals_.empty()) {
      fail("{}{}. Or use another image or tree, or set rocport.rocm=none", join(refusals_, "; "), also_hung);
    }
    if (!hung_.empty()) fail("the host's ROCm cannot be reached: {}", describe_hung(hung_));
    if (trees_.empty() && is_automatic()) {
      return {fmt::format("none: {}. The image may still have its own", why_no_rocm_tree(paths_))};
    }
    if (trees_.empty()) fail("rocport.rocm asks for the host's ROCm, but {}", why_no_rocm_tree(paths_));
    std::vector<std::string> installed;
    std::ranges::transform(trees_, std::back_inserter(installed), describe);
    fail("rocport.rocm asks for ROCm {}, but this host has {}", version_text(request_.version), join(installed, ", "));
  }

  const RocmRequest& request_;
  const Image& image_;
  const HostPaths& paths_;
  const std::vector<std::string>& hung_;
  const Progress& progress_;
  std::vector<TreeScan>& fresh_;
  std::optional<ImageLibraries> libraries_;
  ImageFacts facts_;
  std::optional<Forecast> forecast_;
  std::string image_error_;
  bool cut_short_ = false;
  std::optional<std::vector<std::string>> places_;
  std::vector<RocmTree> trees_;
  std::set<std::string> tried_;
  std::vector<std::string> refusals_;
};

}  // namespace

std::string describe_hung(const std::vector<std::string>& places) {
  return fmt::format("{} did not answer within {} s; is a mount hung?", first_few(places), kPatience.count());
}

RocmPlan choose_rocm(const RocmSearchTerms& terms, const Container& container, const Image& image,
                     const HostPaths& paths, const Progress& progress, std::vector<TreeScan>& fresh) {
  // Static, so that the child's exit frees it in one step.
  static Chooser chooser(terms.request, image, paths, terms.hung, progress, fresh);
  RocmPlan plan = chooser.choose(container, terms.prefixes);
  progress("");
  plan.leaves_no_trace = terms.is_build_step;
  if (!plan.tree.empty() && !plan.leaves_no_trace) plan_writes(plan, container, image);
  return plan;
}

}  // namespace rocport::hook
