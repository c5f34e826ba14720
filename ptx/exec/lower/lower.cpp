#include "ptx/exec/lower/lower.hpp"

namespace ptxstep::ptx {

LoweredKernel lower_kernel(const Module& module, const Function& kernel,
                           const LoweringOptions& options, LowerFunction lower_instruction) {
  if (module.address_bits != 64) {
    throw UnsupportedError("{}: the CPU runs only PTX with .address_size 64", module.file_name);
  }
  if (kernel.blocks_are_clusters && (!kernel.required_block || !kernel.required_cluster)) {
    throw InputError("{}:{}: .blocksareclusters needs .reqntid and .reqnctapercluster",
                     module.file_name, kernel.body_line);
  }
  KernelBuilder builder(module, kernel, options);
  while (const Function* function = builder.next_function()) {
    FunctionBuilder(builder, *function).lower(lower_instruction);
  }
  return builder.finish();
}

}  // namespace ptxstep::ptx
