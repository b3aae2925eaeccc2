#pragma once

#include <memory>
#include <string>

#include "core/sys/fd.hpp"
#include "plugin/grant_log.hpp"
#include "plugin/options.hpp"

namespace rocport::plugin {

// One resource's side of the device plugin protocol. Its methods may be called from any thread.
class ResourceServer {
 public:
  // What became of the ListAndWatch streams that began since the last register_with().
  enum class Watch { not_begun, open, ended };

  ResourceServer(const PluginOptions& options, GrantLog& grants);
  ~ResourceServer();

  // Watchers get a list only if it differs from the last. Returns its summary; occupied GPUs count as unhealthy.
  std::string publish(Resource resource);

  // Sends the list once more, at which the kubelet writes its checkpoint anew.
  void repeat_list();

  void serve(const Fd& connection);

  // Blocks while the kubelet calls back on `socket_name`. A refusal, or no answer within seconds, is an error.
  void register_with(const Fd& kubelet, const std::string& socket_name);

  Watch watch() const;

 private:
  // Keeps gRPC's headers, which are slow to compile, in one source.
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace rocport::plugin
