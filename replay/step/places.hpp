#pragma once

#include <string>

#include "harness/model/outcome.hpp"
#include "ptx/trace/sites.hpp"

namespace ptxstep {

/// Null if the code came without that file's text.
const SourceFile* source_file_named(const Code& code, const std::string& file);

/// As the user knows it. Empty without line information.
std::string file_of(const ptx::TracedKernel& kernel, const ptx::Origin& origin);

/// Without the space around it. Empty unless the code holds that file.
std::string source_line(const Code& code, const std::string& file, std::uint32_t line);
std::string source_line(const SourceFile& file, std::uint32_t line);

/// Sets the file, the lines, the line's text, the block and the thread.
void set_place(Finding& finding, const Launch& launch, const ptx::TracedKernel& kernel,
               const ptx::Origin& origin, std::uint64_t thread);

/// The number in the grid of a block's first thread.
std::uint64_t first_thread_of(const LaunchShape& shape, const Dim3& block);
/// That of a finding's thread, if it names one.
std::optional<std::uint64_t> thread_of(const LaunchShape& shape, const Finding& finding);

}  // namespace ptxstep
