#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The program that a kubeconfig's `exec` names, and what it answers.
namespace rocport::kube {

struct CredentialPlugin {
  // The program, as a path or a name on PATH, and its arguments.
  std::vector<std::string> command;
  // As "NAME=value". They outrank our own.
  std::vector<std::string> variables;
  std::string api_version;
  std::string install_hint;

  bool operator==(const CredentialPlugin&) const = default;
};

// Who we are to the API server. The certificate and its key are PEM.
struct Identity {
  std::string token;
  std::string certificate;
  std::string key;
  // With none it lasts until the server refuses it.
  std::optional<std::chrono::sys_seconds> expiry;

  bool operator==(const Identity&) const = default;
};

constexpr std::size_t kLargestPluginOutput = std::size_t{64} * 1024;

// What it prints. It is killed, with its children, when `patience` ends or the descriptor `caller` hangs up.
std::string run_credential_plugin(const CredentialPlugin& plugin, std::chrono::milliseconds patience, int caller = -1);

// An error quotes nothing of `output`, which is secret.
Identity read_plugin_output(const CredentialPlugin& plugin, std::string_view output);

}  // namespace rocport::kube
