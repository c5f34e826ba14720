#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/own_files.hpp"

namespace ptxstep {

/// CUDA's files in one place: a system toolkit, a conda environment, or pip's wheels.
struct Installation {
  std::vector<fs::path> library_folders;
  std::vector<fs::path> include_folders;

  /// The newest `lib<name>.so.N`, or the one with that major version.
  std::optional<fs::path> find_library(std::string_view name, std::optional<int> major = {}) const;
  std::optional<fs::path> find_header(std::string_view name) const;
  /// The version that its runtime headers state: 13000 for 13.0.
  std::optional<int> header_version() const;
};

/// What lies under one prefix, in any of the layouts that NVIDIA, conda and pip use.
std::vector<Installation> installations_under(const fs::path& prefix);

/// Returns every installation on this machine, the preferred one first. If PTXSTEP_CUDA_ROOT is
/// set, only that folder is searched.
std::vector<Installation> find_installations();

/// Finds `lib<name>` in the first installation that has it, or else among python3's packages.
std::optional<fs::path> find_cuda_library(std::string_view name, std::optional<int> major = {});

/// Every `lib<name>` on this machine, pip's included, each once.
std::vector<fs::path> find_cuda_libraries(std::string_view name);

/// Finds the newest CUPTI that the driver supports; any if `driver_cuda` is 0. Throws SystemError.
fs::path find_cupti(int driver_cuda);

/// Finds NVIDIA's Sanitizer API, which patches machine code. Throws SystemError.
fs::path find_sanitizer(int driver_cuda);

/// Finds one of the toolkit's programs on PATH, or else in an installation.
std::optional<fs::path> find_cuda_program(std::string_view name);

/// The folders of headers that go with a library of that CUDA version.
std::vector<fs::path> find_include_folders(const fs::path& library, int cuda_version);

/// "13.0" for 13000.
std::string cuda_version_text(int version);

/// Returns a pip command that installs NVIDIA's wheels of `parts`, such as "nvrtc", where ptxstep
/// will find them. They are no newer than `cuda_version`, or than the driver if that is 0.
std::string pip_command_for(const std::vector<std::string>& parts, int cuda_version = 0);

}  // namespace ptxstep
