#include "core/holdings/holdings.hpp"

#include <unistd.h>

#include "core/holdings/reservation.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

// Four GPUs, of which 1 and 3 share a hive, and a /proc in which processes come and go at our word.
class BookedHost {
 public:
  BookedHost() {
    boot("first");
    for (unsigned index = 0; index < 4; ++index) {
      const std::string address = fmt::format("0000:0{}:00.0", index);
      inventory_.gpus.push_back({.index = index,
                                 .name = stable_name(address, std::nullopt),
                                 .pci_address = address,
                                 .hive_id = index % 2 == 1 ? 7U : 0U,
                                 .card = a_card()});
    }
  }

  void boot(const std::string& id) const { scratch.write("proc/sys/kernel/random/boot_id", id); }

  void process(pid_t pid, std::string_view state, int threads, int ticks) const {
    scratch.write(
        fmt::format("proc/{}/stat", pid),
        fmt::format("{} (a) Z 1 (b) {} 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 {} 0 {} 0 0", pid, state, threads, ticks));
  }

  ContainerIdentity start(const std::string& id, pid_t pid, int ticks = 100) const {
    process(pid, "S", 1, ticks);
    return {id, pid};
  }

  void end(pid_t pid) const { std::filesystem::remove_all(scratch.path(fmt::format("proc/{}", pid))); }

  void book(const ContainerIdentity& identity, std::string_view selector) const {
    book_gpus(paths, settings, identity, select_gpus(parse_selector(selector), inventory_));
  }

  std::string reserve(const ContainerIdentity& identity, unsigned count) const {
    std::string indices;
    for (const Gpu& gpu : reserve_free_gpus(paths, settings, inventory_, identity, count)) {
      indices += std::to_string(gpu.index);
    }
    return indices;
  }

  std::size_t files() const { return list_directory(holdings_folder(paths)).size(); }

  // Ended holdings are kept only while a quarter of the file system is free, which a disk need not be.
  Scratch scratch{"/dev/shm"};
  HostPaths paths{.proc = scratch.path("proc"), .run = scratch.path("run"), .state = scratch.path("state")};
  Settings settings{.pools = {{.gpus = parse_selector("0"), .policy = {.exclusive = true}}}};

 private:
  Inventory inventory_;
};

TEST_CASE("an exclusive GPU is refused, with its holder named, until that holder ends") {
  const BookedHost host;
  host.book(host.start("first", 10), "0");
  const ContainerIdentity second = host.start("second", 20);
  CHECK_FAILS(host.book(second, "0,1"), "GPU 0 (pci-0000-00-00.0) is exclusive and container first (pid 10) holds it");
  CHECK(live_holdings(host.paths).size() == 1);

  SECTION("it exits") {
    host.end(10);
  }
  SECTION("it is a zombie") {
    host.process(10, "Z", 1, 100);
  }
  SECTION("its pid is used again") {
    host.start("", 10, 101);
  }
  SECTION("the host reboots") {
    host.boot("second");
  }
  host.book(second, "0,1");
  REQUIRE(live_holdings(host.paths).size() == 1);
  CHECK(live_holdings(host.paths)[0].holder.container == "second");
}

TEST_CASE("a holder whose first thread has left still holds") {
  const BookedHost host;
  host.book(host.start("first", 10), "0");
  host.process(10, "Z", 3, 100);
  CHECK_FAILS(host.book(host.start("second", 20), "0"), "container first");
}

TEST_CASE("a second door changes nothing, but the same id in another runtime is another container") {
  const BookedHost host;
  for (const char* gpu : {"0", "1"}) {
    ContainerIdentity identity = host.start("same", 10 + *gpu);
    host.book(identity, gpu);
    const std::vector<Holding> before = live_holdings(host.paths);
    identity.door = Door::cdi;
    host.book(identity, gpu);
    CHECK(live_holdings(host.paths) == before);
  }
  CHECK_FAILS(host.book(host.start("same", 20), "0"), "exclusive");
}

TEST_CASE("a Kubernetes container is never refused, but holds the GPU against others") {
  const BookedHost host;
  host.book(host.start("first", 10), "0");
  host.book({"pod", host.start("", 20).pid, Door::cdi, true, "uid"}, "0");
  host.end(10);
  CHECK_FAILS(host.book(host.start("third", 30), "0"), "container pod");
  CHECK(live_holdings(host.paths).at(0).holder.pod_uid == "uid");
}

TEST_CASE("annotations alone make no pod, for exclusive GPUs or for the bill") {
  const BookedHost host;
  host.book(host.start("first", 10), "0");
  const ContainerIdentity annotated{"annotated", host.start("", 20).pid, Door::cdi, true, ""};
  CHECK_FAILS(host.book(annotated, "0"), "exclusive");
  host.book(annotated, "1");
  CHECK_FALSE(live_holdings(host.paths).at(0).kubernetes);
  CHECK_FALSE(live_holdings(host.paths).at(1).kubernetes);
}

TEST_CASE("trouble with the files stops only a container that wants an exclusive GPU") {
  const BookedHost host;
  SECTION("no folder can be made") {
    host.scratch.write("run", "");
  }
  SECTION("a holding is from a later release") {
    host.book(host.start("first", 10), "1");
    host.scratch.write("run/holdings/first.10.100.held", "rocport-holding 2\n");
  }
  CHECK_NOTHROW(host.book(host.start("second", 20), "1"));
  CHECK_FAILS(host.book(host.start("third", 30), "0"), "is exclusive, and its holders cannot be tracked");
}

TEST_CASE("any:N gives free, connected GPUs, and the same ones to the same container") {
  BookedHost host;
  const ContainerIdentity first = host.start("first", 10);
  CHECK(host.reserve(first, 2) == "13");
  CHECK(host.reserve(first, 2) == "13");
  host.book(host.start("second", 20), "0");
  CHECK_FAILS(host.reserve(host.start("first", 30), 2), "1 of this host's 4 GPUs is free");
  host.end(10);
  host.settings.pools.push_back({.gpus = parse_selector("3"), .policy = {Sharing::memory}});
  CHECK(host.reserve(host.start("fourth", 40), 2) == "12");
  host.end(40);
  host.settings.pools.push_back({.gpus = parse_selector("2"), .policy = {.sharing = Sharing::time, .replicas = 4}});
  CHECK_FAILS(host.reserve(host.start("fifth", 50), 2), "1 of this host's 4 GPUs is free, and the settings keep 2 for");
}

TEST_CASE("a reservation yields only to the container that it was made for") {
  const BookedHost host;
  host.reserve(host.start("c", 10), 4);
  CHECK_FAILS(host.book(host.start("other", 20), "0"), "container c (starting, runtime's pid 10)");
  host.book(host.start("c", 11), "all");
  REQUIRE(live_holdings(host.paths).size() == 1);
  CHECK_FALSE(live_holdings(host.paths)[0].key.reserved);
}

TEST_CASE("ended holdings do not pile up in the way of container starts") {
  const BookedHost host;
  const auto churn = [&] {
    for (pid_t pid = 100; pid < 400; ++pid) {
      host.book(host.start("brief", pid), "1");
      host.end(pid);
    }
  };
  for (pid_t pid = 10; pid < 20; ++pid) host.book(host.start("lasting", pid), "1");
  SECTION("with no ledger they are removed") {
    churn();
    CHECK_FALSE(status_of(ended_holdings_folder(host.paths)));
  }
  SECTION("with a ledger every one waits for the agent") {
    host.scratch.write("state/ledger.db", "");
    churn();
    CHECK(list_directory(ended_holdings_folder(host.paths)).size() + host.files() == 310);
  }
  CHECK(host.files() < 30);
  CHECK(live_holdings(host.paths).size() == 10);
}

TEST_CASE("a holding file of version 1 stays readable, whatever fields are added") {
  const auto key = parse_holding_name("b00t.42.7.held");
  REQUIRE(key);
  const std::string text =
      "rocport-holding 1\ncontainer c\ndoor cdi\npid-namespace pid:[1]\nwall-ms 5\nsteady-ms 6\npod u\ngpu a\ngpu b\n";
  const Holding holding{{{"b00t", 42, 7}}, {.pod_uid = "u", .container = "c"}, "cdi", true, "pid:[1]", {5, 6},
                        {"a", "b"}};
  CHECK(holding_text(holding) == text);
  CHECK(parse_holding(*key, text + "colour red\n") == holding);
  CHECK_FAILS(parse_holding(*key, text.substr(0, 40)), "b00t.42.7.held is damaged");
  for (const char* name : {".rocport-1.tmp", "b.0.1.held", "b.01.1.held", "b.1.1.other", "b.1.x.held"}) {
    CHECK_FALSE(parse_holding_name(name));
  }
}

}  // namespace
}  // namespace rocport
