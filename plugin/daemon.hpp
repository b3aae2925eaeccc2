#pragma once

#include "plugin/options.hpp"

namespace rocport::plugin {

// Serves the kubelet until SIGTERM. It confines the process, so no thread may be running yet.
void run_plugin(const PluginOptions& options);

}  // namespace rocport::plugin
