#pragma once

// Has XLA assemble with line information, so that its cubins keep their PTX. Setting XLA_FLAGS
// would defeat a program that sets it only if it is unset, so the auditor changes what XLA alone
// reads.

#include <array>
#include <cstring>
#include <string_view>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace ptxstep {

constexpr std::string_view xla_line_info_flag = "--xla_gpu_generate_line_info";

inline char* (*real_getenv)(const char*) = nullptr;

/// XLA ends the process if it is given a flag that it does not know.
inline bool is_xla_that_knows_the_flag(const char* path) {
  if (!std::string_view(path).ends_with("/libjax_common.so")) {
    return false;
  }
  const int file = ::open(path, O_RDONLY | O_CLOEXEC);
  const auto size = static_cast<std::size_t>(::lseek(file, 0, SEEK_END));
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  ::close(file);
  if (bytes == MAP_FAILED) {
    return false;
  }
  // The flag's own name ends a string, unlike the field that a removed flag leaves behind.
  const std::string_view name = xla_line_info_flag.substr(2);
  const bool is_known = ::memmem(bytes, size, name.data(), name.size() + 1) != nullptr;
  ::munmap(bytes, size);
  return is_known;
}

inline char* getenv_with_line_info(const char* name) {
  static std::array<char, 16384> flags{};
  char* value = real_getenv(name);
  const std::string_view given = value != nullptr ? value : "";
  // A value that is not flags is the name of a file of them.
  const std::size_t start = given.find_first_not_of(" \t\r\n");
  if (std::string_view(name) != "XLA_FLAGS" ||
      (start != std::string_view::npos && given[start] != '-') ||
      given.find(xla_line_info_flag) != std::string_view::npos ||
      xla_line_info_flag.size() + given.size() + 2 > flags.size()) {
    return value;
  }
  char* end = flags.data() + xla_line_info_flag.copy(flags.data(), flags.size());
  *end++ = ' ';
  end[given.copy(end, given.size())] = '\0';
  return flags.data();
}

}  // namespace ptxstep
