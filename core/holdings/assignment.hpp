#pragma once

#include <string>
#include <utility>

namespace rocport::inline core {

// How much of a GPU a container has.
struct Portion {
  enum class Kind { whole, memory, time };

  Kind kind = Kind::whole;
  // Of memory its GiB; of time, how many equal slices the GPU has.
  unsigned amount = 0;

  static Portion memory(unsigned gib) { return {Kind::memory, gib}; }
  static Portion time_slice(unsigned slices) { return {Kind::time, slices}; }

  bool is_whole() const { return kind == Kind::whole; }
  bool is_memory() const { return kind == Kind::memory; }
  // How much memory it may use of a GPU that has `gib`.
  unsigned gib_of(unsigned gib) const { return is_memory() ? amount : gib; }
  // The numerator and the denominator of its part of such a GPU.
  std::pair<unsigned, unsigned> fraction_of(unsigned gib) const {
    return is_memory() ? std::pair(amount, gib) : std::pair(1U, is_whole() ? 1U : amount);
  }
  bool operator==(const Portion&) const = default;
};

// A container. Only the kubelet tells a pod's namespace and name; only its checkpoint and the hook tell the UID.
struct Holder {
  std::string pod_namespace;
  std::string pod;
  std::string pod_uid;
  // The name in its pod, else the runtime's id. Ids are unique only within one runtime.
  std::string container;
  // For people, where the engine tells them. The owner is the container's own word, and a pod has none.
  std::string name;
  std::string image;
  std::string owner;

  // As "namespace/name".
  std::string qualified_pod() const { return pod_namespace.empty() ? pod : pod_namespace + "/" + pod; }
  bool operator==(const Holder&) const = default;
};

// Who has which portion of which GPU.
struct Assignment {
  Holder holder;
  // Its stable name.
  std::string gpu;
  Portion portion;

  bool operator==(const Assignment&) const = default;
};

}  // namespace rocport::core
