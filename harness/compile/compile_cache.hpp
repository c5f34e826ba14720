#pragma once

#include <optional>

#include "harness/compile/nvrtc.hpp"

namespace ptxstep {

/// PTXSTEP_CACHE_DIR, or "ptxstep" in the user's cache folder. Nothing if PTXSTEP_NO_CACHE is set.
std::optional<fs::path> compile_cache_folder();

struct CachedResult {
  NvrtcResult result;
  bool was_cached = false;
};

/// Compiles, unless the same job has been done with the same compiler and toolkit headers. A job
/// that may read other files is always compiled. A cache that is damaged or cannot be written only
/// costs time.
CachedResult compile_cached(const Nvrtc& nvrtc, const NvrtcJob& job);

}  // namespace ptxstep
