#pragma once

#include "capture/frameworks/common/loaded_library.hpp"
#include "capture/frameworks/common/pool_map.hpp"

namespace ptxstep {

/// JAX's plugin for CUDA, which holds XLA.
constexpr std::string_view xla_plugin_name = "/xla_cuda_plugin.so";

/// Has XLA's pool tell `pools` of its blocks. XLA has no hook for that, so this wraps two of the
/// allocator's virtual functions. Their mangled names vouch for their signatures. Call it once.
/// Throws UnsupportedError if the plugin does not have them.
void watch_xla_allocator(const LoadedLibrary& plugin, PoolMap& pools);

/// Whether memory that this thread gets from the driver now is a segment of that pool.
bool is_in_xla_allocator();

}  // namespace ptxstep
