#include "core/sys/text.hpp"
#include "kube/api/access.hpp"
#include "kube/fit.hpp"
#include "kube/node_report.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::kube {
namespace {

std::string kubeconfig_with(std::string_view cluster, std::string_view user) {
  return fmt::format(R"(current-context: second
contexts:
- {{name: first, context: {{cluster: other, user: other}}}}
- {{name: second, context: {{cluster: c, user: u}}}}
clusters:
- {{name: other, cluster: {{server: "https://other"}}}}
- {{name: c, cluster: {{{}}}}}
users:
- {{name: u, user: {{{}}}}}
)",
                     cluster, user);
}

TEST_CASE("a share goes to the fullest GPU that holds it") {
  const std::vector<std::uint64_t> free = {16, 4, 2, 4};
  CHECK(best_fit(free, 3) == 1);
  CHECK(best_fit(free, 2) == 2);
  CHECK(best_fit(free, 16) == 0);
  CHECK(!best_fit(free, 17));
  CHECK(!best_fit({}, 1));
}

TEST_CASE("a node report has a fixed form, whatever the order of its holders") {
  const NodeReport report{
      {{"g0",
        "MI\"210",
        true,
        4,
        false,
        {{{"x", "a", "", "c"}, "g0", Portion::memory(3)}, {{"x", "b", "", "c"}, "g0", Portion::memory(2)}}},
       {"g1", "", false, 64}}};
  NodeReport reordered = report;
  std::swap(reordered.gpus[0].holders[0], reordered.gpus[0].holders[1]);
  const std::string text = write_node_report(reordered);
  CHECK(text == R"({"version":1,"gpus":[{"name":"g0","model":"MI\"210","pool":"shared","total_gib":4,"free_gib":0,)"
                R"("healthy":false,"holders":[{"pod":"x/a","container":"c","gib":3},)"
                R"({"pod":"x/b","container":"c","gib":2}]},{"name":"g1","model":"","pool":"whole","total_gib":64,)"
                R"("free_gib":64,"healthy":true,"holders":[]}]})");
  CHECK(read_node_report(text) == report);
}

TEST_CASE("a node report keeps each portion as it was granted, and has a claim as one holder") {
  NodeReport report{{{"g", "m", true, 16}, {"g", "m", false, 16}, {.name = "g", .total_gib = 16, .replicas = 4}}};
  for (ReportedGpu& gpu : report.gpus) {
    for (const Portion portion : {Portion(), Portion::memory(16), Portion::memory(2), Portion::time_slice(3)}) {
      gpu.holders.push_back({{"n", std::to_string(gpu.holders.size()), "", "c"}, "g", portion});
    }
  }
  CHECK(read_node_report(write_node_report(report)) == report);

  ClaimedPart part{"claim", "g", 0, Portion::memory(3), false, {{"n", "a", "", "c"}, {"n", "b"}}};
  report = {{{.name = "g", .shared = true, .total_gib = 16, .claims = {part}}}};
  CHECK(read_node_report(write_node_report(report)) == report);
  CHECK(contains(write_node_report(report),
                 R"("free_gib":13,"healthy":true,"holders":[{"pod":"n/a","container":"c","gib":3,"claim":"claim",)"
                 R"("other_pods":["b"]}])"));

  for (int pod = 0; pod < 100; ++pod) part.users.push_back({"n", fmt::format("{:0250}", pod)});
  report.gpus[0].claims.assign(32, part);
  CHECK(write_node_report(report).size() < 4096);
}

TEST_CASE("a GPU that is not offered is unhealthy to earlier releases, and not to this one") {
  const NodeReport report{.gpus = {{.name = "back", .offered = false, .reason = "why"},
                                   {.name = "both", .healthy = false, .offered = false, .fault = "vanished"}},
                          .dra = true,
                          .time = 1000,
                          .heartbeat_seconds = 60,
                          .stopped = true};
  CHECK(!contains(write_node_report(report), R"("healthy":true)"));
  CHECK(read_node_report(write_node_report(report)) == report);
}

TEST_CASE("a node report is stale once its agent has stopped or has missed two heartbeats") {
  CHECK(!NodeReport{.time = 1000, .heartbeat_seconds = 60}.is_stale(1125));
  CHECK(NodeReport{.time = 1000, .heartbeat_seconds = 60}.is_stale(1140));
  CHECK(NodeReport{.time = 1000, .heartbeat_seconds = 60, .stopped = true}.is_stale(1000));
  CHECK(!read_node_report(R"({"version":1,"gpus":[],"time":"soon","heartbeat_seconds":-1})").is_stale(1140));
}

TEST_CASE("a node report that cannot be trusted is refused") {
  const auto with_total = [](const std::string& total) {
    return read_node_report(R"({"version":1,"new":0,"gpus":[{"name":"g","model":"m","pool":"shared","healthy":true,)"
                            R"("holders":[],"total_gib":)" +
                            total + "}]}");
  };
  CHECK(with_total("8").gpus.at(0).total_gib == 8);
  CHECK_FAILS(with_total("-1"), "no valid \"total_gib\"");
  CHECK_FAILS(with_total("\"8\""), "no valid \"total_gib\"");
  CHECK_FAILS(with_total("18446744073709551615"), "impossible");
  CHECK_FAILS(read_node_report(R"({"version":2,"gpus":[]})"), "not of version 1");
  CHECK_FAILS(read_node_report("{"), "not valid JSON");
}

TEST_CASE("a kubeconfig gives its current context, with files beside it") {
  const Scratch scratch;
  scratch.write("conf/token", "secret");
  const ApiAccess access = read_kubeconfig(scratch.write(
      "conf/config", kubeconfig_with("server: 'https://host:6443/', certificate-authority-data: UEVN",
                                     "tokenFile: token, client-certificate: /a.crt, client-key: a.key, exec: null")));
  CHECK(access.server == "https://host:6443");
  CHECK(access.verify_server);
  CHECK(access.authority.read() == "PEM");
  CHECK(access.token.read() == "secret");
  CHECK(access.certificate.file == "/a.crt");
  CHECK(access.key.file == scratch.path("conf/a.key"));
}

TEST_CASE("a kubeconfig's plugin lies beside it or on the PATH, and yields to a token") {
  const Scratch scratch;
  const auto plugin = [&](const std::string& fields, const std::string& beside = "") {
    const std::string user = beside + "exec: {apiVersion: client.authentication.k8s.io/v1beta1, " + fields + "}";
    return read_kubeconfig(scratch.write("config", kubeconfig_with("server: 'https://host'", user))).plugin;
  };
  using Words = std::vector<std::string>;
  const CredentialPlugin none;
  CHECK(plugin("command: bin/login, args: [a b, '']").value_or(none).command ==
        Words{scratch.path("bin/login"), "a b", ""});
  CHECK(plugin("command: login, args: null, env: null").value_or(none).command == Words{"login"});
  CHECK(!plugin("command: login", "token: secret, "));
}

TEST_CASE("a kubeconfig that we cannot honour is refused") {
  const Scratch scratch;
  const auto read = [&](const std::string& text) { return read_kubeconfig(scratch.write("config", text)); };
  const std::string server = "server: 'https://host'";
  CHECK_FAILS(read(""), "no current-context");
  CHECK_FAILS(read("a: [\n"), "line 2");
  CHECK_FAILS(read(std::string(100000, '[')), "cannot use the kubeconfig");
  CHECK_FAILS(read("current-context: x"), "no context named");
  CHECK_FAILS(read(kubeconfig_with("server: host", "")), "does not start with https://");
  CHECK_FAILS(read(kubeconfig_with(server, "exec: {command: login}")), "has the apiVersion");
  CHECK_FAILS(read(kubeconfig_with(server, "exec: {args: [a]}")), "has no command");
  CHECK_FAILS(read(kubeconfig_with(server,
                                   "exec: {command: a, apiVersion: client.authentication.k8s.io/v1, "
                                   "interactiveMode: Always}")),
              "needs a terminal");
  CHECK_FAILS(read(kubeconfig_with(server, "auth-provider: {name: oidc}")), "\"auth-provider\" is not supported");
  CHECK_FAILS(read(kubeconfig_with(server + ", proxy-url: x", "")), "\"proxy-url\" is not supported");
  CHECK_FAILS(read(kubeconfig_with(server, "client-key-data: '***'")), "not base64");
  CHECK_FAILS(read(kubeconfig_with(server, "client-key-data: UEVN\u00e9")), "not base64");
}

}  // namespace
}  // namespace rocport::kube
