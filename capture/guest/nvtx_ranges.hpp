#pragma once

namespace ptxstep {

/// Whether any thread has the NVTX range open that capture was told to record. Other threads count
/// because frameworks hand work over, as PyTorch does its backward pass.
bool is_in_chosen_nvtx_range();

}  // namespace ptxstep
