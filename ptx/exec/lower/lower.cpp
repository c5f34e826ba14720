#include "ptx/exec/lower/lower.hpp"

#include <ranges>

namespace ptxstep::ptx {
namespace {

void measure_plain_runs(std::vector<Op>& ops) {
  unsigned length = 0;
  for (Op& op : std::views::reverse(ops)) {
    const bool is_plain = op.flow == Flow::Next && op.starts_instruction && op.guard == true_slot &&
                          op.guard_flip == 0 && op.notes == 0;
    length = is_plain ? std::min<unsigned>(length + 1, UINT8_MAX) : 0;
    op.plain_run = static_cast<std::uint8_t>(length);
  }
}

}  // namespace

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
  LoweredKernel lowered = builder.finish();
  measure_plain_runs(lowered.ops);
  return lowered;
}

}  // namespace ptxstep::ptx
