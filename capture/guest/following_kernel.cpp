#include "capture/guest/following_kernel.hpp"

namespace ptxstep {

FollowingKernel::FollowingKernel(const GpuContext& context,
                                 std::string (*make_ptx)(const ScanTarget&),
                                 const std::string& name)
    : target_{.starts_early = context.info.architecture >= 90},
      module_(make_ptx(target_).c_str()),
      few_(module_.find((name + "_few").c_str())),
      many_(module_.find((name + "_many").c_str())) {}

bool FollowingKernel::launch(const Shape& shape, void* job, CUstream stream,
                             bool is_captured) const {
  CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  // In a graph, that would change the kind of an edge.
  const CUlaunchConfig configuration{.gridDimX = shape.columns,
                                     .gridDimY = static_cast<unsigned>(shape.rows),
                                     .gridDimZ = 1,
                                     .blockDimX = scan_block_size,
                                     .blockDimY = 1,
                                     .blockDimZ = 1,
                                     .hStream = stream,
                                     .attrs = &early,
                                     .numAttrs = target_.starts_early && !is_captured ? 1U : 0U};
  const CUresult result = driver().cuLaunchKernelEx.attempt(
      &configuration, shape.ranges <= few_scan_ranges ? few_ : many_, &job, nullptr);
  if (fault_from(result)) {
    throw DriverError("a kernel that follows an operator", result);
  }
  return result == CUDA_SUCCESS;
}

}  // namespace ptxstep
