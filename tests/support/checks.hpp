#pragma once

#include <filesystem>
#include <ostream>
#include <string>
#include <string_view>

#include <doctest/doctest.h>

#include "base/error.hpp"

namespace ptxstep::test {

/// A file of the repository.
inline std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(PTXSTEP_SOURCE_DIR) / relative;
}

/// The message of the `Expected` that `action` throws. Throwing nothing fails the test.
template <typename Expected = InputError, typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  FAIL("no error was thrown");
  return {};
}

}  // namespace ptxstep::test

#define CHECK_CONTAINS(text, part)                                                       \
  do {                                                                                   \
    const std::string checked_text(text);                                                \
    CHECK_MESSAGE(checked_text.find(part) != std::string::npos, "\"", std::string(part), \
                  "\" is not in: ", checked_text);                                       \
  } while (false)
