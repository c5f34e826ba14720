#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "harness/toolkit/own_files.hpp"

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

/// Every installation on this machine, the one to prefer first. If PTXSTEP_CUDA_ROOT is set, only
/// what lies there.
std::vector<Installation> find_installations();

/// The first `lib<name>` among them. If there is none, asks python3 where pip puts its packages.
std::optional<fs::path> find_cuda_library(std::string_view name, std::optional<int> major = {});

/// Every `lib<name>` on this machine, pip's included, each once.
std::vector<fs::path> find_cuda_libraries(std::string_view name);

/// The newest CUPTI that a driver for that CUDA supports, or any if it is 0. Throws SystemError.
fs::path find_cupti(int driver_cuda);

/// The folders of headers that go with a library of that CUDA version.
std::vector<fs::path> find_include_folders(const fs::path& library, int cuda_version);

/// "13.0" for 13000.
std::string cuda_version_text(int version);

/// The pip command that installs NVIDIA's wheels of these parts, such as "nvrtc", where ptxstep
/// will find them, and no newer than that CUDA. With 0, no newer than the driver.
std::string pip_command_for(const std::vector<std::string>& parts, int cuda_version = 0);

}  // namespace ptxstep
