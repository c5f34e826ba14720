#pragma once

#include "harness/device/device.hpp"

namespace ptxstep::vote {

/// Runs the launch's PTX with each block noting its SM. If that run gives `expected` again, returns
/// two bytes for each block, in the grid's order. Throws Error if the device cannot run it.
std::optional<Blob> multiprocessors_of_blocks(Device& device, const Launch& launch,
                                              const Outcome& expected);

}  // namespace ptxstep::vote
