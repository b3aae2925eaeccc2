#pragma once

#include "cli/doctor/diagnosis.hpp"
#include "cli/doctor/host_report.hpp"

namespace rocport::cli {

// Every check, in the order of the report. None changes anything or opens a render node.
void examine(HostReport& host, Diagnosis& diagnosis);

// Its steps. Those that take a changeable report leave what they read for the later ones.

// host_checks.cpp
void check_programs(const HostReport& host, Diagnosis& diagnosis);
void check_settings(HostReport& host, Diagnosis& diagnosis);
void check_cdi_spec(const HostReport& host, Diagnosis& diagnosis);

// rocm_checks.cpp
void check_rocm(HostReport& host, Diagnosis& diagnosis);

// driver_checks.cpp
void check_driver(HostReport& host, Diagnosis& diagnosis);

// node_checks.cpp
void check_nodes(const HostReport& host, Diagnosis& diagnosis);
void check_udev_rules(const HostReport& host, Diagnosis& diagnosis);
void check_rootless(const HostReport& host, Diagnosis& diagnosis);

// dra_checks.cpp
void check_dra(HostReport& host, Diagnosis& diagnosis);

// engine_checks.cpp
void check_engine(runtime_config::Engine engine, HostReport& host, Diagnosis& diagnosis);

// gpus_flag.cpp
void check_gpus_flag(HostReport& host, Diagnosis& diagnosis);

// confinement_checks.cpp
void check_cgroups(const HostReport& host, Diagnosis& diagnosis);
void check_lasting_access(const HostReport& host, Diagnosis& diagnosis);
void check_selinux(const HostReport& host, Diagnosis& diagnosis);

}  // namespace rocport::cli
