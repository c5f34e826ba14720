#pragma once

#include "report/html/page.hpp"

namespace ptxstep::html {

/// Returns as much of the page's data as fits in `bytes` once embedded, with counts of the rest.
Json page_data(const Page& page, const PageCommands& commands, std::uint64_t bytes);

}  // namespace ptxstep::html
