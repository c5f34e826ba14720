#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace ptxstep {

/// Something that ptxstep could not do. A kernel's fault is not one of these: it is a Finding.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}

  template <typename First, typename... Rest>
  Error(fmt::format_string<First, Rest...> text, First&& first, Rest&&... rest)
      : std::runtime_error(
            fmt::format(text, std::forward<First>(first), std::forward<Rest>(rest)...)) {}
};

/// The user's input is wrong. The message names the place and the cause.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The input is valid, but needs something that ptxstep lacks.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// The system failed: a missing library, a full disk, a driver call that failed.
class SystemError : public Error {
 public:
  using Error::Error;
};

/// A bug in ptxstep.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace ptxstep
