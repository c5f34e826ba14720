#include "ptx/exec/lower/origin.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

/// PTX does not mark system headers, so they are recognised by the paths that CUDA installs to.
bool is_toolkit_file(std::string_view path) {
  constexpr auto folders = std::to_array<std::string_view>(
      {"-linux/include/", "/bin/../include/", "/cuda/include/", "/usr/include/", "/include/crt/",
       "/include/cccl/", "/include/cub/", "/include/thrust/", "/include/cuda/", "/lib/clang/",
       "cooperative_groups", "-packages/nvidia/", "/triton/language/", "_intrinsics.h",
       "_atomic_functions.h"});
  constexpr auto names = std::to_array<std::string_view>(
      {"cuda_fp", "cuda_pipeline", "cuda_awbarrier", "cuda_bf16.h", "device_functions.h",
       "math_functions.h", "vector_functions.h", "__nv_nvrtc_builtin_header"});
  // A versioned toolkit, as cuda-13.0/include/.
  const std::size_t include = path.rfind("/include/");
  const std::string_view root = path.substr(0, include == std::string_view::npos ? 0 : include);
  const std::string_view folder = root.substr(root.rfind('/') + 1);
  if (folder.starts_with("cuda-") &&
      folder.find_first_not_of("0123456789.", 5) == std::string_view::npos) {
    return true;
  }
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(folders, [&](auto part) { return contains(path, part); }) ||
         std::ranges::any_of(names, [&](auto start) { return name.starts_with(start); });
}

}  // namespace

std::vector<Origin> users_origins(const Module& module, const Body& body) {
  std::map<std::uint64_t, bool> in_toolkit;
  std::vector<Origin> origins;
  for (const Location& location : body.locations) {
    const auto [verdict, is_new] = in_toolkit.try_emplace(location.file);
    if (const auto file = module.source_files.find(location.file);
        is_new && file != module.source_files.end()) {
      verdict->second = is_toolkit_file(file->second);
    }
    const bool prefers_caller = location.inlined_at && (verdict->second || location.line == 0);
    origins.push_back(prefers_caller ? origins[*location.inlined_at]
                                     : Origin{0, location.file, location.line, verdict->second});
  }
  return origins;
}

}  // namespace ptxstep::ptx
