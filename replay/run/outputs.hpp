#pragma once

#include <optional>

#include "base/files.hpp"

namespace ptxstep {

/// What `run` and `replay` write, besides their report.
struct OutputOptions {
  std::optional<fs::path> snapshot;
  bool overwrite = false;
  std::optional<fs::path> save_folder;
};

}  // namespace ptxstep
