#include "capture/frameworks/common/python_site.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

bool is_under_any(const HostLine& frame, std::initializer_list<std::string_view> folders) {
  return std::ranges::any_of(folders, [&](auto folder) { return contains(frame.file, folder); });
}

bool is_inductors_launcher(const HostLine& frame) {
  return frame.file == "<string>" && frame.function == "launcher";
}

bool is_generated(const HostLine& frame) {
  static const auto* const inductor_cache =
      new std::optional(environment_variable("TORCHINDUCTOR_CACHE_DIR"));
  return contains(frame.file, "/torchinductor_") ||
         (*inductor_cache && frame.file.starts_with(**inductor_cache + "/"));
}

bool is_installed(const HostLine& frame) {
  return is_under_any(frame,
                      {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."});
}

template <typename Predicate>
std::optional<HostLine> innermost_frame(std::span<const HostLine> frames, const Predicate& fits) {
  const auto found = std::ranges::find_if(frames, fits);
  return found == frames.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

std::optional<HostLine> users_line_in(std::span<const HostLine> frames,
                                      std::span<const std::string> library_folders) {
  // Code with no file is generated, unless the program itself was typed in.
  const bool is_typed = !frames.empty() && is_among(frames.back().file, {"<string>", "<stdin>"});
  return innermost_frame(frames, [&](const HostLine& frame) {
    if (frame.file.starts_with('<')) {
      return frame.file.starts_with("<ipython-") ||
             (is_typed && frame.file == frames.back().file && !is_inductors_launcher(frame));
    }
    return !is_installed(frame) && !is_generated(frame) &&
           std::ranges::none_of(library_folders,
                                [&](const auto& folder) { return frame.file.starts_with(folder); });
  });
}

std::optional<HostLine> nearest_line_in(std::span<const HostLine> frames) {
  return innermost_frame(frames, [](const HostLine& frame) {
    return !frame.file.starts_with('<') && !is_generated(frame) &&
           !is_under_any(frame, {"/torch/", "/triton/", "/cupy/", "/jax/"});
  });
}

std::optional<TritonFrame> triton_frame_in(std::span<const HostLine> frames) {
  // Only a launcher or two lie between such a frame and the driver.
  constexpr std::size_t max_depth = 3;
  for (std::size_t depth = 0; depth < std::min(frames.size(), max_depth); ++depth) {
    const HostLine& frame = frames[depth];
    if (is_inductors_launcher(frame)) {
      return TritonFrame{TritonLauncher::Inductor, depth};
    }
    if (frame.file.ends_with("/triton/runtime/jit.py") && frame.function == "run") {
      return TritonFrame{TritonLauncher::Jit, depth};
    }
    if (frame.file.ends_with("/triton/compiler/compiler.py") && frame.function == "runner") {
      return TritonFrame{TritonLauncher::Compiled, depth};
    }
    if (!is_under_any(frame, {"/triton/", "/_inductor/"})) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace ptxstep
