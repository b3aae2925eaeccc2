#include <deque>
#include <future>
#include <random>

#include "scheduler/cluster.hpp"
#include "tests/unit/scheduler/kubelet_model.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::scheduler {
namespace {

using Containers = std::vector<ContainerShare>;

const std::vector<std::string> kTheNode = {"node"};

ContainerShare init(std::uint64_t gib) {
  return {"init" + std::to_string(gib), gib, true};
}

ContainerShare app(std::uint64_t gib) {
  return {"app" + std::to_string(gib), gib, false};
}

SharingPod pod_of(const std::string& name, const Containers& containers) {
  return {.uid = name, .name = name, .node = "node", .demands = demands_of(containers)};
}

// One node, its kubelet and the extender. Each step is a random one of the things that can happen to them.
class Simulation {
 public:
  explicit Simulation(unsigned seed) : random_(seed), kubelet_(random_gpus()), report_(kubelet_.report()) { restart(); }

  void step() {
    const std::uint64_t event = up_to(20);
    if (event <= 8) return schedule();
    if (event <= 11) return admit_one();
    if (event <= 13) return publish();
    if (event <= 15) return end_one();
    if (event <= 19) return deliver(up_to(2) == 1 ? pod_events_ : node_events_);
    restart();
  }

  // Once all is quiet, the extender must also say yes wherever the kubelet would.
  void check_that_no_room_is_wasted() {
    while (!waiting().empty()) admit_one();
    publish();
    restart();
    const auto hidden = [](const MemoryDemand& demand) { return demand.reported_container.name.empty(); };
    for (const auto& [name, pod] : pods_) {
      if (pod.object.terminating || std::ranges::any_of(pod.object.demands, hidden)) return;
    }
    const Containers containers = random_containers();
    const bool accepted = cluster_->fits(pod_of("probe", containers), kTheNode).front() == Fit::kFits;
    REQUIRE(accepted == KubeletModel(kubelet_).admit("probe", containers));
  }

  int bound() const { return bound_; }
  int bound_beside_unadmitted() const { return bound_beside_unadmitted_; }

 private:
  struct Pod {
    SharingPod object;
    Containers containers;
  };
  using Events = std::deque<std::function<void()>>;

  std::uint64_t up_to(std::uint64_t highest) { return 1 + random_() % highest; }

  std::vector<std::uint64_t> random_gpus() {
    std::vector<std::uint64_t> sizes(up_to(4));
    std::ranges::generate(sizes, [this] { return 3 + up_to(13); });
    return sizes;
  }

  Containers random_containers() {
    Containers containers(up_to(3) == 1 ? up_to(4) : 1);
    for (std::size_t at = 0; at < containers.size(); ++at) {
      containers[at] = {std::to_string(at), up_to(7), up_to(at + 1 < containers.size() ? 2 : 20) == 1};
    }
    return containers;
  }

  std::vector<std::string> waiting() const {
    std::vector<std::string> names;
    for (const auto& [name, pod] : pods_) {
      if (!pod.object.admitted) names.push_back(name);
    }
    return names;
  }

  void announce(const SharingPod& pod) {
    pod_events_.emplace_back([this, pod] { cluster_->set_pod(pod); });
  }

  static void deliver(Events& events) {
    for (; !events.empty(); events.pop_front()) events.front()();
  }

  // Names come back, as a StatefulSet's do.
  void schedule() {
    const std::string name = "pod" + std::to_string(up_to(16));
    if (pods_.contains(name)) return;
    Pod pod{.containers = random_containers()};
    pod.object = pod_of(name, pod.containers);
    pod.object.uid = std::to_string(bound_);
    if (cluster_->reserve(pod.object) != Fit::kFits) return;
    cluster_->settle(pod.object.uid);
    announce(pod.object);
    ++bound_;
    bound_beside_unadmitted_ += waiting().empty() ? 0 : 1;
    pods_[name] = pod;
    check_every_order();
  }

  void check_every_order() {
    std::vector<std::string> order = waiting();
    if (order.size() > 4) return;
    do {
      KubeletModel trial = kubelet_;
      for (const std::string& name : order) REQUIRE(trial.admit(name, pods_[name].containers));
    } while (std::ranges::next_permutation(order).found);
  }

  void admit_one() {
    const std::vector<std::string> names = waiting();
    if (names.empty()) return;
    Pod& pod = pods_[names[up_to(names.size()) - 1]];
    REQUIRE(kubelet_.admit(pod.object.name, pod.containers));
    pod.object.admitted = true;
    announce(pod.object);
  }

  void publish() {
    report_ = kubelet_.report();
    node_events_.emplace_back([this, report = report_] { cluster_->set_report("node", report); });
  }

  // Pods end at any time, with one exception that nobody can foresee: one that ends without notice just as a pod of
  // several containers is on its way to the kubelet.
  void end_one() {
    if (pods_.empty()) return;
    const auto chosen = std::next(pods_.begin(), static_cast<std::ptrdiff_t>(up_to(pods_.size()) - 1));
    SharingPod& pod = chosen->second.object;
    const auto several = [this](const std::string& name) { return pods_[name].containers.size() > 1; };
    if (!pod.terminating && std::ranges::any_of(waiting(), several)) return;
    if (!pod.terminating && up_to(2) == 1) {
      pod.terminating = true;
      announce(pod);
      return deliver(pod_events_);
    }
    kubelet_.end(pod.name);
    pod_events_.emplace_back([this, uid = pod.uid] { cluster_->drop_pod(uid); });
    if (!pod.terminating) deliver(pod_events_);
    pods_.erase(chosen);
  }

  // The extender is killed, and knows only what the API server has.
  void restart() {
    pod_events_.clear();
    node_events_.clear();
    cluster_ = std::make_unique<Cluster>();
    cluster_->set_report("node", report_);
    for (const auto& [name, pod] : pods_) cluster_->set_pod(pod.object);
  }

  std::mt19937 random_;
  KubeletModel kubelet_;
  kube::NodeReport report_;
  std::map<std::string, Pod> pods_;
  std::unique_ptr<Cluster> cluster_;
  Events pod_events_;
  Events node_events_;
  int bound_ = 0;
  int bound_beside_unadmitted_ = 0;
};

TEST_CASE("no pod fails admission, whatever the sizes, the order, the delays and the restarts") {
  int bound = 0;
  int bound_beside_unadmitted = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    CAPTURE(seed);
    Simulation simulation(seed);
    for (int step = 0; step < 120; ++step) simulation.step();
    simulation.check_that_no_room_is_wasted();
    bound += simulation.bound();
    bound_beside_unadmitted += simulation.bound_beside_unadmitted();
  }
  // An extender that refuses everything, or binds one pod at a time, would pass the rest.
  CHECK(bound > 10000);
  CHECK(bound_beside_unadmitted > 2000);
}

TEST_CASE("init containers hand their memory on, and sidecars keep theirs") {
  using Demands = std::vector<MemoryDemand>;
  CHECK(demands_of({app(1), app(0), app(2)}) == Demands{{1, 1, app(1)}, {2, 2, app(2)}});
  CHECK(demands_of({init(8), app(1), app(2)}) == Demands{{8, 8, app(2)}});
  CHECK(demands_of({init(2), init(5), app(3), app(4)}) == Demands{{2, 7, app(4)}});
  CHECK(demands_of({init(3), app(3), app(4)}) == Demands{{3, 3, app(3)}, {4, 4, app(4)}});
  CHECK(demands_of({app(1), init(4)}) == Demands{{1, 1, app(1)}, {4, 4, {}}});
}

TEST_CASE("a shared GPU that a pod still has whole, or by time, has no room") {
  for (const Portion portion : {Portion(), Portion::time_slice(4)}) {
    kube::NodeReport report = KubeletModel({16, 4}).report();
    report.gpus[0].holders.push_back({{"default", "train", "", "main"}, report.gpus[0].name, portion});
    CHECK(capacity_on(report, {}).free_gib == std::vector<std::uint64_t>{4});
  }
}

TEST_CASE("with 6 and 4 free, the last of 4, 3 and 3 waits until the first two are confirmed") {
  for (const bool four_first : {true, false}) {
    KubeletModel kubelet({6, 4});
    Cluster cluster;
    cluster.set_report("node", kubelet.report());
    CHECK(cluster.reserve(pod_of("a", {app(4)})) == Fit::kFits);
    CHECK(cluster.reserve(pod_of("b", {app(3)})) == Fit::kFits);
    CHECK(cluster.reserve(pod_of("c", {app(3)})) == Fit::kUncertain);

    for (const bool four : {four_first, !four_first}) kubelet.admit(four ? "a" : "b", {app(four ? 4 : 3)});
    cluster.set_report("node", kubelet.report());
    CHECK(cluster.reserve(pod_of("c", {app(3)})) == (four_first ? Fit::kFits : Fit::kNoRoom));
  }
}

TEST_CASE("pods of one size fill a node without waiting for any report") {
  Cluster cluster;
  cluster.set_report("node", KubeletModel({16, 16, 16, 16}).report());
  int bound = 0;
  while (cluster.reserve(pod_of(std::to_string(bound), {app(3)})) == Fit::kFits) ++bound;
  CHECK(bound == 20);
}

TEST_CASE("a GPU that is booked above its size has nothing free") {
  const kube::NodeReport report{
      {{.shared = true, .total_gib = 4, .holders = {{{.pod = "a", .container = "app6"}, "", Portion::memory(6)}}}}};
  const std::vector<SharingPod> pods = {pod_of("a", {app(6)})};
  CHECK(judge(capacity_on(report, pods), pod_of("b", {app(1)})) == Fit::kNoRoom);
}

TEST_CASE("a pod waits until the report no longer lists an earlier pod of its name") {
  KubeletModel kubelet({8, 8});
  Cluster cluster;
  SharingPod pod = pod_of("web-0", {app(3)});
  kubelet.admit(pod.name, {app(3)});
  cluster.set_report("node", kubelet.report());
  cluster.set_pod(pod);
  const std::string earlier = std::exchange(pod.uid, "later");
  CHECK(cluster.reserve(pod) == Fit::kUncertain);
  cluster.drop_pod(earlier);
  CHECK(cluster.reserve(pod) == Fit::kUncertain);
  kubelet.end(pod.name);
  cluster.set_report("node", kubelet.report());
  CHECK(cluster.reserve(pod) == Fit::kFits);
}

TEST_CASE("a list does not disprove a binding that is still under way") {
  Cluster cluster;
  cluster.set_report("node", KubeletModel({4}).report());
  const auto taken = [&] { return cluster.fits(pod_of("b", {app(4)}), kTheNode).front() != Fit::kFits; };
  REQUIRE(cluster.reserve(pod_of("a", {app(4)})) == Fit::kFits);
  const Cluster::Generation during = cluster.now();
  cluster.drop_pods_before(during);
  CHECK(taken());
  cluster.settle("a");
  cluster.drop_pods_before(during);
  CHECK(taken());
  cluster.drop_pods_before(cluster.now());
  CHECK(!taken());
}

TEST_CASE("a filter that arrives just before the news of a pod's end gets its room") {
  Cluster cluster;
  cluster.set_report("node", KubeletModel({4}).report());
  cluster.set_pod(pod_of("a", {app(4)}));
  auto answer = std::async([&] { return cluster.fits(pod_of("b", {app(4)}), kTheNode, std::chrono::minutes(1)); });
  CHECK(answer.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
  cluster.drop_pod("a");
  CHECK(answer.get().front() == Fit::kFits);
}

TEST_CASE("a GPU that is not offered holds no share") {
  Cluster cluster;
  kube::NodeReport report{{{.name = "g", .shared = true, .total_gib = 16}}};
  for (const bool offered : {true, false, true}) {
    report.gpus[0].offered = offered;
    cluster.set_report("node", report);
    // A heartbeat changes nothing, but shows that the node is still there.
    const Cluster::Generation listed = cluster.now();
    ++report.time;
    cluster.set_report("node", report);
    cluster.drop_reports_before(listed);
    CHECK(cluster.fits(pod_of("pod", {app(1)}), kTheNode).front() == (offered ? Fit::kFits : Fit::kNoGpu));
  }
}

}  // namespace
}  // namespace rocport::scheduler
