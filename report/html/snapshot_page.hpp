#pragma once

#include "report/html/page.hpp"
#include "report/show/show_buffer.hpp"

namespace ptxstep {

/// The page of `show`: of those launches, or of one buffer. All three must outlive it.
html::Page snapshot_page(const Snapshot& snapshot, const std::optional<std::string>& buffer,
                         const ShowBufferOptions& options);

}  // namespace ptxstep
