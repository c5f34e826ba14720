#pragma once

#include <vector>

#include "capture/frameworks/common/kernel_arguments.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// Headers before CUDA 12.8 do not define this attribute.
constexpr auto preferred_cluster_attribute = static_cast<CUlaunchAttributeID>(11);

/// The arguments of any of the driver's launch functions.
struct LaunchCall {
  CUfunction function = nullptr;
  LaunchShape shape;
  bool has_preferred_cluster = false;
  bool is_programmatic = false;
  bool records_event = false;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;

  /// Reads any of the driver's structs that hold a grid and a block.
  template <typename Configuration>
  void set_configuration(const Configuration& from) {
    shape.grid = {from.gridDimX, from.gridDimY, from.gridDimZ};
    shape.block = {from.blockDimX, from.blockDimY, from.blockDimZ};
    shape.shared_bytes = from.sharedMemBytes;
  }

  void add_attributes(std::span<const CUlaunchAttribute> attributes);

  /// Copies the values to `bytes`, from either `parameters` or `extra`. Padding is zero.
  void copy_parameters(std::span<const ParameterPlace> layout, Bytes& bytes) const;
};

}  // namespace ptxstep
