#include "kube/api/access.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cstdlib>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

constexpr std::size_t kLargestKubeconfig = 16 * kMiB;

// Go's clients take null for absent, and write it so.
bool is_set(const YAML::Node& node) {
  return node.IsDefined() && !node.IsNull();
}

bool is_true(const YAML::Node& node) {
  return is_set(node) && node.as<bool>();
}

std::string yaml_text(const YAML::Node& map, const std::string& key) {
  return is_set(map[key]) ? map[key].as<std::string>() : "";
}

// From the list "clusters", the "cluster" of the entry with that name; likewise for contexts and users.
YAML::Node named_entry(const YAML::Node& root, const std::string& kind, const std::string& name) {
  for (const YAML::Node& entry : root[kind + "s"]) {
    if (yaml_text(entry, "name") == name) return is_set(entry[kind]) ? entry[kind] : YAML::Node(YAML::NodeType::Map);
  }
  fail("it has no {} named {}", kind, quote(name));
}

std::string file_named(const YAML::Node& entry, const std::string& key, const std::string& folder) {
  const std::string file = yaml_text(entry, key);
  return file.empty() || file.starts_with('/') ? file : folder + "/" + file;
}

Credential pem_named(const YAML::Node& entry, const std::string& key, const std::string& folder) {
  const std::string encoded = yaml_text(entry, key + "-data");
  if (encoded.empty()) return {.file = file_named(entry, key, folder)};
  // The library reads outside its table for any other byte.
  const bool ascii = std::ranges::all_of(encoded, [](unsigned char byte) { return byte < 0x80; });
  const auto bytes = ascii ? YAML::DecodeBase64(encoded) : std::vector<unsigned char>();
  if (bytes.empty()) fail("its {}-data is not base64", key);
  return {.bytes = {bytes.begin(), bytes.end()}};
}

// Going on without these would mean another server, or another identity, than the file asks for.
void refuse_keys(const YAML::Node& entry, std::initializer_list<std::string> keys, std::string_view remedy) {
  for (const std::string& key : keys) {
    if (is_set(entry[key])) fail("\"{}\" is not supported; {}", key, remedy);
  }
}

Json yaml_as_json(const YAML::Node& node, std::size_t depth = 0) {
  if (depth > kDeepestNesting) fail("its extension for the credential plugin is nested too deeply");
  if (!is_set(node)) return nullptr;
  if (node.IsScalar()) {
    const bool has_quotes = node.Tag() == "!";
    const Json plain = Json::parse(node.Scalar(), nullptr, false);
    return !has_quotes && (plain.is_number() || plain.is_boolean()) ? plain : Json(node.Scalar());
  }
  Json json = node.IsMap() ? Json::object() : Json::array();
  for (const auto& entry : node) {
    if (node.IsMap()) json[entry.first.as<std::string>()] = yaml_as_json(entry.second, depth + 1);
    if (!node.IsMap()) json.push_back(yaml_as_json(entry, depth + 1));
  }
  return json;
}

// What provideClusterInfo tells a plugin.
Json cluster_info(const YAML::Node& cluster, const ApiAccess& access) {
  Json info;
  info["server"] = access.server;
  if (!access.tls_server_name.empty()) info["tls-server-name"] = access.tls_server_name;
  if (!access.verify_server) info["insecure-skip-tls-verify"] = true;
  if (const std::string pem = access.authority.read(); !pem.empty()) {
    info["certificate-authority-data"] =
        YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(pem.data()), pem.size());
  }
  for (const YAML::Node& entry : cluster["extensions"]) {
    if (yaml_text(entry, "name") != "client.authentication.k8s.io/exec") continue;
    info["config"] = yaml_as_json(entry["extension"]);
  }
  return info;
}

CredentialPlugin plugin_named(const YAML::Node& exec, const YAML::Node& cluster, const ApiAccess& access,
                              const std::string& folder) {
  const std::string program = yaml_text(exec, "command");
  if (program.empty()) fail("its exec has no command");
  CredentialPlugin plugin{.command = {contains(program, "/") ? file_named(exec, "command", folder) : program},
                          .api_version = yaml_text(exec, "apiVersion"),
                          .install_hint = yaml_text(exec, "installHint")};
  const std::string version = "client.authentication.k8s.io/v1";
  if (plugin.api_version != version && plugin.api_version != version + "beta1") {
    fail("its exec has the apiVersion {}; use {} or {}beta1", quote(plugin.api_version), version, version);
  }
  if (yaml_text(exec, "interactiveMode") == "Always") fail("its exec needs a terminal, which a service does not have");
  for (const YAML::Node& argument : exec["args"]) plugin.command.push_back(argument.as<std::string>());
  for (const YAML::Node& each : exec["env"]) {
    plugin.variables.push_back(yaml_text(each, "name") + "=" + yaml_text(each, "value"));
  }
  Json request;
  request["kind"] = "ExecCredential";
  request["apiVersion"] = plugin.api_version;
  request["spec"]["interactive"] = false;
  if (is_true(exec["provideClusterInfo"])) request["spec"]["cluster"] = cluster_info(cluster, access);
  plugin.variables.push_back("KUBERNETES_EXEC_INFO=" + dump_json(request));
  return plugin;
}

ApiAccess current_context(const YAML::Node& root, const std::string& folder) {
  const std::string current = root.IsMap() ? yaml_text(root, "current-context") : "";
  if (current.empty()) fail("it has no current-context; set one with kubectl config use-context");
  const YAML::Node context = named_entry(root, "context", current);
  const YAML::Node cluster = named_entry(root, "cluster", yaml_text(context, "cluster"));
  const std::string user_name = yaml_text(context, "user");
  const YAML::Node user = user_name.empty() ? YAML::Node(YAML::NodeType::Map) : named_entry(root, "user", user_name);
  refuse_keys(cluster, {"proxy-url"}, "name the proxy in the variable HTTPS_PROXY");
  refuse_keys(user, {"auth-provider", "username", "as"}, "give a token, a tokenFile, a client certificate or exec");

  ApiAccess access{.server = yaml_text(cluster, "server"),
                   .authority = pem_named(cluster, "certificate-authority", folder),
                   .verify_server = !is_true(cluster["insecure-skip-tls-verify"]),
                   .tls_server_name = yaml_text(cluster, "tls-server-name"),
                   .token = {.bytes = yaml_text(user, "token"), .file = file_named(user, "tokenFile", folder)},
                   .certificate = pem_named(user, "client-certificate", folder),
                   .key = pem_named(user, "client-key", folder)};
  while (access.server.ends_with('/')) access.server.pop_back();
  if (!access.server.starts_with("https://") && !access.server.starts_with("http://")) {
    fail("its server {} does not start with https://", quote(access.server));
  }
  // As with kubectl, a token or a certificate in the file outranks the plugin.
  if (is_set(user["exec"]) && access.token == Credential() && access.certificate == Credential()) {
    access.plugin = plugin_named(user["exec"], cluster, access, folder);
  }
  return access;
}

}  // namespace

std::string Credential::read() const {
  return file.empty() ? bytes : read_file(file, kLargestKubeconfig);
}

ApiAccess read_kubeconfig(const std::string& path) {
  const std::string text = read_file(path, kLargestKubeconfig);
  try {
    return current_context(YAML::Load(text), parent_of(path));
  } catch (const std::runtime_error& error) {
    fail("cannot use the kubeconfig {}: {}", printable(path), printable(error.what()));
  }
}

ApiAccess find_api_access(const std::string& kubeconfig, const std::string& service_account) {
  if (!kubeconfig.empty()) return read_kubeconfig(kubeconfig);
  const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
  const char* port = std::getenv("KUBERNETES_SERVICE_PORT");
  if (host == nullptr || port == nullptr) fail("no API server is known outside a pod; name a file with --kubeconfig");
  return {.server = contains(host, ":") ? fmt::format("https://[{}]:{}", host, port)
                                        : fmt::format("https://{}:{}", host, port),
          .authority = {.file = service_account + "/ca.crt"},
          .token = {.file = service_account + "/token"}};
}

}  // namespace rocport::kube
