#include "scheduler/binder.hpp"

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "scheduler/answers.hpp"

namespace rocport::scheduler {
namespace {

constexpr int kFirstServerError = 500;

std::string path_of(const Binding& binding) {
  return fmt::format("/api/v1/namespaces/{}/pods/{}", kube::url_encoded(binding.space),
                     kube::url_encoded(binding.name));
}

}  // namespace

void Binder::expect(const SharingPod& pod) {
  // The scheduler asks only about pods that are not bound, so an earlier binding of unknown outcome has failed.
  cluster_.release(pod.uid);
  expected_.keep(pod);
}

void Binder::bind(const Binding& binding) {
  // If this one has been bound or replaced since, the API server refuses the binding, which has the uid.
  std::optional<SharingPod> pod = expected_.take(binding.uid);
  if (!pod || cluster_.has_pod(binding.uid)) {
    pod = read_pod(api_.get(path_of(binding)));
    if (pod->uid != binding.uid) fail("another pod has taken its name");
    if (pod->node == binding.node) return;
    if (!pod->node.empty()) fail("it is on {} already", quote(pod->node));
  }
  reserve_and_post(std::move(*pod), binding);
}

void Binder::reserve_and_post(SharingPod pod, const Binding& binding) {
  pod.node = binding.node;
  if (const Fit fit = pod.demands.empty() ? Fit::kFits : cluster_.reserve(pod); fit != Fit::kFits) {
    fail("{}", reason_for(fit, pod));
  }
  try {
    api_.create(path_of(binding) + "/binding", {{"apiVersion", "v1"},
                                                {"kind", "Binding"},
                                                {"metadata", {{"name", binding.name}, {"uid", binding.uid}}},
                                                {"target", {{"kind", "Node"}, {"name", binding.node}}}});
  } catch (const std::exception& error) {
    const auto* refusal = dynamic_cast<const kube::ApiError*>(&error);
    if (refusal != nullptr && refusal->status() < kFirstServerError) cluster_.release(pod.uid);
    cluster_.settle(pod.uid);
    throw;
  }
  cluster_.settle(pod.uid);
}

}  // namespace rocport::scheduler
