#pragma once

// Debian 12 has Catch2 2, Debian 13 has Catch2 3.
#if __has_include(<catch2/catch.hpp>)
#include <catch2/catch.hpp>
#else
#include <catch2/catch_test_macros.hpp>
#endif

#include <string>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "tests/unit/scratch.hpp"

// Checks that the expression fails with a message that holds `part`.
#define CHECK_FAILS(expression, part)                                     \
  do {                                                                    \
    const std::string failure = ::rocport::error_of([&] { expression; }); \
    CAPTURE(failure);                                                     \
    CHECK(::rocport::contains(failure, part));                            \
  } while (false)

namespace rocport {

// The message of the Error that `action` throws; empty if it throws none.
template <typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace rocport
