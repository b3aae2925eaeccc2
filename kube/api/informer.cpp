#include "kube/api/informer.hpp"

#include "core/sys/back_off.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"

namespace rocport::kube {

void Informer::follow() {
  using Clock = std::chrono::steady_clock;
  constexpr int forbidden = 403;
  constexpr int gone = 410;
  // The answer of a server that is behind our version, as after etcd was restored.
  constexpr int version_too_new = 504;
  std::string version;
  Clock::time_point next_list;
  BackOff pauses(std::chrono::milliseconds(250), std::chrono::seconds(8));
  LogOnce refused;
  do {
    try {
      if (version.empty() || Clock::now() >= next_list) {
        version.clear();
        collection_.before_list();
        version = list_in_pages([this](const std::string& path) { return api_.get(path); }, collection_.path,
                                [this](const Json& item) { collection_.on_change(item, false); });
        collection_.after_list();
        next_list = Clock::now() + resync_;
        if (!synced_.exchange(true)) log_event("listed the {}", collection_.name);
      }
      const auto left = std::chrono::ceil<std::chrono::seconds>(next_list - Clock::now());
      api_.watch(collection_.path, version, std::max(left, std::chrono::seconds(1)),
                 [&](std::string_view type, const Json& object) {
                   collection_.on_change(object, type == "DELETED");
                   pauses.reset();
                 });
      pauses.reset();
    } catch (const std::exception& error) {
      if (!api_.pause({})) return;
      failed_ = true;
      if (collection_.after_failure) collection_.after_failure();
      const auto* refusal = dynamic_cast<const ApiError*>(&error);
      if (refusal != nullptr && (refusal->status() == gone || refusal->status() == version_too_new)) version.clear();
      if (collection_.dispensable && refusal != nullptr && refusal->status() == forbidden) {
        refused.say(fmt::format("doing without the {}: {}", collection_.name, refusal->reason()));
        api_.pause(std::chrono::seconds(30));
      } else {
        log_event("cannot follow the {}, and will try again: {}", collection_.name, error.what());
      }
    }
  } while (api_.pause(pauses.next()));
}

}  // namespace rocport::kube
