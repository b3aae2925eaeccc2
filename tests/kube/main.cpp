// Our API client on a command line: api-client KUBECONFIG PUT PATH JSON | DELETE PATH | FOLLOW PATH.
#include <unistd.h>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "kube/api/informer.hpp"
#include "kube/api/login.hpp"

int main(int argc, char** argv) try {
  using namespace rocport;
  const std::vector<std::string> words(argv + 1, argv + argc);
  kube::ApiAccess access = kube::read_kubeconfig(words.at(0));
  access.login = std::make_shared<kube::Login>(words[0], [] {});
  kube::ApiClient api(access);
  const std::string& path = words.at(2);
  if (words[1] == "PUT") print(dump_json(api.replace(path, parse_json(words.at(3), "the object"))));
  if (words[1] == "DELETE") print(api.remove(path) ? "removed" : "absent");
  if (words[1] != "FOLLOW") return 0;
  const auto show = [](const Json& object, bool deleted) {
    log_event("{} {}", deleted ? "gone" : "has", dump_json(member(object, "data")));
  };
  const kube::Informer informer(api, {"objects", path, show, [] {}, [] {}}, std::chrono::hours(1));
  pause();
} catch (const std::exception& error) {
  rocport::log_line(error.what());
  return 1;
}
