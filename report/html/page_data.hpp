#pragma once

#include "report/html/page.hpp"

namespace ptxstep::html {

/// As much of the page as fits in `bytes` once it is embedded, with counts of what does not.
Json page_data(const Page& page, const PageCommands& commands, std::uint64_t bytes);

}  // namespace ptxstep::html
