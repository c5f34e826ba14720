#include "ptx/exec/machine/fault.hpp"

#include <algorithm>

namespace ptxstep::ptx {

const Op& users_op(const Site& site) {
  const LoweredKernel& kernel = *site.warp.block->launch->kernel;
  const Origin& own = kernel.origins[site.op.origin];
  const auto path = std::ranges::find_if(
      site.warp.paths, [&](const Path& each) { return ((each.lanes >> site.lane) & 1U) != 0; });
  if ((own.line != 0 && !own.in_toolkit) || path == site.warp.paths.end()) {
    return site.op;
  }
  for (std::size_t i = path->calls.size(); i-- > 0;) {
    const Origin& caller = kernel.origins[kernel.ops[path->calls[i].op].origin];
    if (caller.line != 0 && !caller.in_toolkit) {
      return kernel.ops[path->calls[i].op];
    }
  }
  return site.op;
}

Finding finding_at(const Site& site, FindingKind kind, std::string message) {
  const LaunchState& launch = *site.warp.block->launch;
  const LoweredKernel& kernel = *launch.kernel;
  Finding finding;
  finding.kind = kind;
  finding.message = std::move(message);
  finding.ptx_line = kernel.origins[site.op.origin].ptx_line;
  finding.block = site.warp.block->position;
  finding.thread = position_in(launch.place.block_size, site.warp.index * warp_size + site.lane);
  if (const Origin& origin = kernel.origins[users_op(site).origin]; origin.line != 0) {
    finding.line = origin.line;
    if (const auto file = kernel.source_files.find(origin.file);
        file != kernel.source_files.end()) {
      finding.file = file->second;
    }
  }
  return finding;
}

void raise_fault(const Site& site, FindingKind kind, std::string message) {
  throw Fault(finding_at(site, kind, std::move(message)));
}

void refuse_at(const Site& site, std::string_view cause) {
  const LoweredKernel& kernel = *site.warp.block->launch->kernel;
  throw UnsupportedError("{}:{}: {}", kernel.file_name, kernel.origins[site.op.origin].ptx_line,
                         cause);
}

}  // namespace ptxstep::ptx
