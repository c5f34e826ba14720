#pragma once

#include <algorithm>
#include <cstdlib>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace ptxstep::fuzz {

/// An input may have several parts with this between them, such as a view and its buffer.
constexpr std::string_view part_separator = "\n=====\n";

/// There are at least `minimum`: those that the input lacks are empty.
inline std::vector<std::string_view> parts_of(std::string_view input, std::size_t minimum = 1) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = input.find(part_separator)) != std::string_view::npos;) {
    parts.push_back(input.substr(0, end));
    input.remove_prefix(end + part_separator.size());
  }
  parts.push_back(input);
  parts.resize(std::max(parts.size(), minimum));
  return parts;
}

/// Ends the run as a crash does.
inline void require(bool holds, std::string_view property) {
  if (!holds) {
    fmt::print(stderr, "BROKEN: {}\n", property);
    std::abort();
  }
}

/// Not an Error, so that nothing in the product catches it.
struct EnoughOutput {};

/// Throws EnoughOutput once an input has asked for more than is worth waiting for.
class ShortOutput : std::streambuf, public std::ostream {
 public:
  ShortOutput() : std::ostream(this) { exceptions(badbit); }

 private:
  std::streamsize xsputn(const char* /*text*/, std::streamsize size) override {
    room_ -= size;
    if (room_ < 0) {
      throw EnoughOutput{};
    }
    return size;
  }
  int overflow(int /*character*/) override { return static_cast<int>(xsputn(nullptr, 1)); }

  std::streamsize room_ = 8192;
};

/// False if `action` refuses its input. Any other exception is a bug, and is left uncaught so that
/// the report has the stack that threw it.
template <typename Action>
bool accepts(const Action& action) {
  try {
    action();
    return true;
  } catch (const InputError&) {
    return false;
  } catch (const UnsupportedError&) {
    return false;
  } catch (const EnoughOutput&) {
    return true;
  }
}

/// A path in a folder that lasts as long as the process.
inline fs::path scratch_path(std::string_view name) {
  static const TemporaryFolder folder;
  return folder / name;
}

}  // namespace ptxstep::fuzz
