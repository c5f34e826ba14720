#pragma once

namespace ptxstep {

/// Whether any thread has the `--nvtx` range open. Other threads count because frameworks hand work
/// to them, as PyTorch does for its backward pass.
bool is_in_chosen_nvtx_range();

}  // namespace ptxstep
