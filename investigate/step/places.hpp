#pragma once

#include <string>

#include "ptx/trace/sites.hpp"
#include "snapshot/model/outcome.hpp"
#include "snapshot/model/source_lines.hpp"

namespace ptxstep {

/// Returns the file's name as the user knows it, or an empty string without line information.
std::string file_of(const ptx::TracedKernel& kernel, const ptx::Origin& origin);

/// Sets the file, the lines, the line's text, the block and the thread.
void set_place(Finding& finding, const Launch& launch, const ptx::TracedKernel& kernel,
               const ptx::Origin& origin, std::uint64_t thread);

/// Returns the grid-wide index of a block's first thread.
std::uint64_t first_thread_of(const LaunchShape& shape, const Dim3& block);
/// Returns the grid-wide index of a finding's thread, if the finding names one.
std::optional<std::uint64_t> thread_of(const LaunchShape& shape, const Finding& finding);

}  // namespace ptxstep
