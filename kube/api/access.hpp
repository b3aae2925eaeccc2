#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kube/api/credential_plugin.hpp"

namespace rocport::kube {

class Login;

// A credential, given inline or as a file. A file is read again at each use, so that rotation needs no restart.
struct Credential {
  std::string bytes;
  std::string file;

  // Empty if there is none.
  std::string read() const;
  bool operator==(const Credential&) const = default;
};

// Where the API server is, and who we are to it.
struct ApiAccess {
  std::string server;    // as "https://host:6443"
  Credential authority;  // with none, the system's authorities
  bool verify_server = true;
  // The name to ask for, and to find in the server's certificate, if not that of its address.
  std::string tls_server_name;
  Credential token;
  Credential certificate;
  Credential key;
  // In place of those three. It needs the `login` that the program made at its start.
  std::optional<CredentialPlugin> plugin;
  std::shared_ptr<Login> login;
  // If set, the server is reached through this Unix socket.
  std::string socket;

  bool operator==(const ApiAccess&) const = default;
};

// The current context of a kubeconfig.
ApiAccess read_kubeconfig(const std::string& path);

// The kubeconfig if one is named, else the service account of the pod that we run in.
ApiAccess find_api_access(const std::string& kubeconfig,
                          const std::string& service_account = "/var/run/secrets/kubernetes.io/serviceaccount");

}  // namespace rocport::kube
