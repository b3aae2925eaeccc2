#pragma once

#include "cli/doctor/diagnosis.hpp"
#include "cli/doctor/host_report.hpp"

namespace rocport::cli {

// Starts a container as nobody through the shim alone and through each door of each engine that examine() found,
// and reports what it could open. It leaves no container and no image behind. With `users_image`, Docker and Podman
// try that instead, as its own user, and show its report. Its own program is not run, and nothing is pulled.
void run_trials(const HostReport& host, const std::string& users_image, Diagnosis& diagnosis);

}  // namespace rocport::cli
