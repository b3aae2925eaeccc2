#include "runtime-config/configure.hpp"
#include "runtime-config/view.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::runtime_config {
namespace {

using Names = std::vector<std::string>;

struct ScratchHost : Scratch {
  HostPaths paths{.etc = path("etc"),
                  .usr = path("usr"),
                  .var_lib = path("lib"),
                  .settings = path("etc/rocport/config.toml"),
                  .state = path("state")};

  void configure(Engine engine, bool make_default = false) const {
    configure_engine({.engine = engine, .make_default = make_default, .shim = "/b/shim", .hook = "/b/rocport-hook"},
                     paths);
  }
  EngineView view(Engine engine) const { return view_engine(engine, engine_configs(engine, paths).front(), paths); }
};

}  // namespace

TEST_CASE("the view shows each engine before and after its set-up") {
  for (const Engine engine : kEngines) {
    CAPTURE(std::string(name_of(engine)));
    const ScratchHost host;
    CHECK(host.view(engine).shim.empty());
    CHECK(configured_files(engine, host.paths).empty());

    host.configure(engine, true);
    const EngineView view = host.view(engine);
    CHECK(view.shim == "/b/shim");
    CHECK(view.is_default());
    CHECK(view.cdi.value_or(false));
    CHECK(view.hooks.size() == (engine == Engine::podman || engine == Engine::crio ? 1 : 0));
    for (const HookFile& hook : view.hooks) CHECK(hook.loaded);
    for (const ConfiguredFile& file : configured_files(engine, host.paths)) CHECK(file.lost_keys.empty());
  }
}

TEST_CASE("a file that another tool rewrote shows as drift, until the next run") {
  const ScratchHost host;
  host.configure(Engine::docker);
  host.write("etc/docker/daemon.json", R"({"debug": true, "features": {"cdi": true}})");
  CHECK(configured_files(Engine::docker, host.paths).at(0).lost_keys == Names{"runtimes.rocport.path"});
  host.configure(Engine::docker);
  CHECK(configured_files(Engine::docker, host.paths).at(0).lost_keys.empty());
}

TEST_CASE("a later file that hides our keys shows in the view") {
  const ScratchHost host;
  host.write("etc/containerd/config.toml", "version = 2\nimports = ['conf.d/*.toml', 'config.toml']\n");
  host.configure(Engine::containerd);
  host.write("etc/containerd/conf.d/a.toml", "[plugins.'io.containerd.grpc.v1.cri'.cni]\n");
  CHECK(host.view(Engine::containerd).shim.empty());
  host.configure(Engine::containerd);
  CHECK(host.view(Engine::containerd).shim == "/b/shim");

  host.configure(Engine::podman);
  host.write("etc/containers/containers.conf.d/zz.conf", "[engine]\nhooks_dir = ['/x', {append = true}]\n");
  CHECK(host.view(Engine::podman).hooks.at(0).loaded);
  host.write("etc/containers/containers.conf.d/zz.conf", "[engine]\nhooks_dir = ['/x']\n");
  CHECK_FALSE(host.view(Engine::podman).hooks.at(0).loaded);
  CHECK_FAILS(host.configure(Engine::podman), "zz.conf is read after");
}

}  // namespace rocport::runtime_config
