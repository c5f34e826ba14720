#pragma once

#include "report/html/page.hpp"
#include "report/show/show_buffer.hpp"

namespace ptxstep {

/// The page of `show`, for the chosen launches or one buffer. The arguments must outlive the page.
html::Page snapshot_page(const Snapshot& snapshot, const std::optional<std::string>& buffer,
                         const ShowBufferOptions& options);

}  // namespace ptxstep
