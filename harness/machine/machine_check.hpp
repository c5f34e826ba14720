#pragma once

// Checks a launch on a GPU, by patching its machine code and running it several times.

#include "harness/machine/patched_kernel.hpp"

namespace ptxstep {

/// Whether patches can tell where such a fault happened.
bool can_be_located(const Finding& fault);

/// Gives the fault of a plain run its instruction, thread and address, if the patches find them.
/// Throws Error.
void locate_fault(const Launch& launch, PatchedKernel& patched, Outcome& outcome);

/// Adds findings, and the list of checks, to the outcome of a plain run that did not fault.
void check_machine_code(const Launch& launch, PatchedKernel& patched, Outcome& outcome);

}  // namespace ptxstep
