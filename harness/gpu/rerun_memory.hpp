#pragma once

#include "harness/gpu/address_space.hpp"

namespace ptxstep {

extern const char* const rerun_kernels_ptx;

/// Lets a launch run many times with no copy to the host and no wait between runs. After each, one
/// kernel hashes the outputs and puts the inputs back. All its work goes in the default stream.
class RerunMemory {
 public:
  /// Takes what `ranges` hold now as the expected result. It needs twice their size on the GPU.
  RerunMemory(const LoadedKernels& kernels, const std::vector<AddressRange>& ranges);

  /// Takes what the ranges hold now as the state that each run starts from.
  void save_inputs();
  /// Call it after each run is enqueued.
  void compare_and_restore();
  /// Leaves the first unexpected result in the ranges, or else the expected one. Returns how many
  /// runs came before that unexpected one.
  std::uint32_t finish();

 private:
  /// The kernel gives each piece to one block.
  struct Piece {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    std::uint64_t copy = 0;  ///< The offset of its copies of the input and of the result.
    std::uint64_t hash = 0;
  };
  /// What the kernel does. Its PTX has these numbers.
  enum class Pass : std::uint32_t { Expect, Compare, SaveInputs, RestoreResult };

  static std::vector<Piece> pieces_of(const std::vector<AddressRange>& ranges);
  void enqueue(Pass pass);

  CUfunction kernel_;
  std::vector<Piece> pieces_;
  std::uint64_t copy_size_;
  Owned<CUdeviceptr> memory_;
  CUdeviceptr inputs_ = memory_.get();
  CUdeviceptr result_ = inputs_ + copy_size_;
  CUdeviceptr table_ = result_ + copy_size_;
  /// The number, from 1, of the first run that differed, or 0.
  CUdeviceptr first_odd_run_ = table_ + pieces_.size() * sizeof(Piece);
  std::uint32_t runs_ = 0;
};

}  // namespace ptxstep
