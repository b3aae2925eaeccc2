#pragma once

#include <string>

namespace rocport::shim {

// The path of the runtime that does the work: `configured`, else runc, else crun. A name is looked up in the system's
// own folders, never in PATH, and the shim itself is passed over.
std::string find_real_runtime(const std::string& configured);

bool is_crun(const std::string& runtime);

// The runtime may be a wrapper or another copy of the shim, and lead back here. Fails once a call has gone round often.
void refuse_endless_loop(const std::string& runtime);

}  // namespace rocport::shim
