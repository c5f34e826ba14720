#pragma once

#include "check/machine/log_check.hpp"
#include "harness/machine/patched_kernel.hpp"

namespace ptxstep {

/// A finding with only the site's instruction, line, block and thread.
Finding finding_at(const patch::Site& site, const ptx::LoggedLaunch& logged);

/// One finding for each line that made accesses outside the launch's memory, or misaligned ones.
std::vector<Finding> describe_bad_accesses(const Launch& launch, const ptx::LoggedLaunch& logged,
                                           const std::vector<patch::Site>& sites);

/// For an access that was meant for one of the launch's buffers, and lands in another.
Finding describe_overrun(Launch launch, const ptx::LoggedLaunch& logged, const patch::Site& site,
                         std::size_t meant, std::size_t hit);

}  // namespace ptxstep
