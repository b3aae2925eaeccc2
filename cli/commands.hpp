#pragma once

#include "core/sys/command_line.hpp"

namespace rocport::cli {

// Each adds one command's options and its callback. The options are static, since they are read after it returns.
void define_cdi(CLI::App& command);
void define_configure(CLI::App& command);
void define_doctor(CLI::App& command);
void define_health(CLI::App& command);
void define_ledger(CLI::App& command);
void define_list(CLI::App& command);
void define_partition(CLI::App& command);
void define_top(CLI::App& command);
void define_usage(CLI::App& command);
void define_vfio(CLI::App& command);

}  // namespace rocport::cli
