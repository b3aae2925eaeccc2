#pragma once

#include <string>
#include <vector>

#include "core/config/settings.hpp"
#include "core/sys/fd.hpp"

// Plugin, agent, timer and commands all write the spec, each with its own flags and folder. So that they write one
// text, each daemon says under /run/rocport-node what it wants, and every writer derives the same terms from that.
namespace rocport::cdi {

// What decides a spec's text, besides the GPUs.
struct SpecTerms {
  std::string hook_path;
  bool card_nodes = false;
  // The names of the GPUs that "all" leaves out.
  std::vector<std::string> kept_back;
};

// A running daemon's word on the spec that it keeps.
struct Wish {
  std::string spec;
  SpecTerms terms;
  // Its hook is that of --hook-path, and not the one beside it.
  bool by_flag = false;
};

// The terms for a writer with these settings, whose own wish is the last of `wishes`. A flag outranks the setting,
// which outranks a default; of equals the first wins. A daemon with the flag may be in a pod, with settings that nobody
// else sees, so its word on card nodes and on what is kept back counts too.
SpecTerms agreed_terms(const std::vector<Wish>& wishes, const Settings& settings);

// Those on this spec, in an order that is the same for every reader.
std::vector<Wish> live_wishes(const HostPaths& paths, const std::string& spec);

// A wish that counts for as long as this object lives. The kernel ends it with its process.
class HeldWish {
 public:
  // Call it before each write: it also mends a wish whose file was removed.
  void publish(const HostPaths& paths, const Wish& wish);

 private:
  std::string path_;
  Fd file_;
  std::string text_;
};

}  // namespace rocport::cdi
