#pragma once

// What a stack of Python frames, innermost first, says about a launch.

#include <optional>
#include <span>
#include <string>

#include "base/finding.hpp"

namespace ptxstep {

/// The innermost frame that is in neither an installed package nor generated code. Frameworks that
/// are not installed as packages lie in `library_folders`.
std::optional<HostLine> users_line_in(std::span<const HostLine> frames,
                                      std::span<const std::string> library_folders);

/// For a program that is itself an installed package: the innermost frame outside the frameworks.
std::optional<HostLine> nearest_line_in(std::span<const HostLine> frames);

enum class TritonLauncher : std::uint8_t {
  Jit,       ///< `kernel[grid](...)`, whose frame has the arguments in a dictionary.
  Compiled,  ///< The same on a kernel that was compiled beforehand.
  Inductor,  ///< A generated function whose parameters are the kernel's.
};

/// The frame that holds the arguments of a Triton kernel that is being launched.
struct TritonFrame {
  TritonLauncher launcher = TritonLauncher::Jit;
  std::size_t depth = 0;
};

std::optional<TritonFrame> triton_frame_in(std::span<const HostLine> frames);

}  // namespace ptxstep
