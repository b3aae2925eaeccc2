#include "kube/api/credential_plugin.hpp"

#include "tests/unit/testing.hpp"

namespace rocport::kube {
namespace {

std::string run_script(const std::string& script, std::chrono::milliseconds patience = std::chrono::seconds(60)) {
  return run_credential_plugin({.command = {"sh", "-c", script}, .variables = {"HOME=/nowhere"}}, patience);
}

Identity identity_with(const std::string& status) {
  return read_plugin_output({.command = {"login"}, .api_version = "v1"},
                            R"({"kind": "ExecCredential", "apiVersion": "v1", "status": {)" + status + "}}");
}

TEST_CASE("a credential plugin gives its output, whatever else it says or leaves running") {
  CHECK(run_script("head -c 300000 /dev/zero >&2; cat; (sleep 1 &); echo $HOME") == "/nowhere\n");
}

TEST_CASE("a credential plugin that is missing, fails, hangs or never stops printing is an error") {
  CHECK_FAILS(run_credential_plugin({.command = {"/no/login"}, .install_hint = "get it\n"}, {}), "installed: get it");
  CHECK_FAILS(run_credential_plugin({.command = {"/dev/null"}}, {}), "cannot start");
  CHECK_FAILS(run_script("printf 'no\\033role\\n' >&2; exit 3"), "ended with status 3: no\\x1brole");
  CHECK_FAILS(run_script("kill $$"), "ended with signal 15");
  CHECK_FAILS(run_script("sleep 600", std::chrono::milliseconds(50)), "did not finish within 0.05 s");
  CHECK_FAILS(run_script("yes"), "more than 64 KiB");
}

TEST_CASE("a credential plugin's answer has a token or a whole certificate, and may expire") {
  CHECK(identity_with(R"("token": "t", "expirationTimestamp": null)") == Identity{.token = "t"});
  CHECK(identity_with(R"("clientCertificateData": "c", "clientKeyData": "k")") == Identity{"", "c", "k"});
  for (const std::string time : {"1970-01-02T00:00:00Z", "1970-01-02T02:30:00.123456+02:30"}) {
    const Identity identity = identity_with(R"("token": "t", "expirationTimestamp": ")" + time + "\"");
    CHECK((identity.expiry == std::chrono::sys_seconds(std::chrono::hours(24))));
  }
  CHECK_FAILS(identity_with(""), "must give a token");
  CHECK_FAILS(identity_with(R"("token": "t", "clientKeyData": "k")"), "must give a token");
  CHECK_FAILS(identity_with(R"("token": "t", "expirationTimestamp": "soon")"), "is no time");
  CHECK_FAILS(identity_with("\"token"), "printed no ExecCredential of v1");
}

}  // namespace
}  // namespace rocport::kube
