#include "tests/stand_in/driver/kernel_runner.hpp"

#include <algorithm>
#include <cstdio>
#include <thread>

#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"
#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/context.hpp"
#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/modules.hpp"
#include "tests/stand_in/driver/textures.hpp"

namespace ptxstep::stand_in {
namespace {

/// The executor takes a kernel to be alone in the world. This lets one wait for others: its clocks
/// tell the real time, it may poll for ever, and it ends when another kernel faults.
class OutsideWorld final : public ptx::Observer {
 public:
  explicit OutsideWorld(const Context& context) : context_(context) {}

  void execute(std::span<const ptx::Op> ops, ptx::Warp& warp, ptx::LaneMask lanes) override {
    // Polls and clocks both leave notes.
    if (std::ranges::any_of(ops, [](const ptx::Op& op) { return op.notes != 0; })) {
      warp.clock = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
      ++polls_;
    }
    ptx::run_ops(ops, warp, lanes);
  }

  void start_round(ptx::ClusterState& cluster) override {
    require(!context_.has_failed(), CUDA_ERROR_LAUNCH_FAILED);
    constexpr int polls_of_a_wait = 64;
    if (std::exchange(polls_, 0) >= polls_of_a_wait) {
      cluster.blocks.front().changed_global_memory = true;
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
  }

 private:
  const Context& context_;
  int polls_ = 0;
};

void lower_once(Function& function) {
  if (function.program) {
    return;
  }
  ptx::LoweringOptions options{.architecture = device_architecture};
  const ptx::LoweredKernel& kernel =
      function.program.emplace(*function.code, function.info.name, options).lowered();
  function.may_wait =
      std::ranges::any_of(kernel.ops,
                          [](const ptx::Op& op) { return (op.notes & ptx::note_polls) != 0; }) ||
      std::ranges::any_of(kernel.approximations,
                          [](const std::string& name) { return name.starts_with('%'); });
  if (function.may_wait) {
    options.observed = true;
    function.program.emplace(*function.code, function.info.name, options);
  }
}

/// In the driver's form, which ptxstep reads.
void print_failed_assertion(const Finding& fault) {
  const std::size_t start = fault.message.find('\'') + 1;
  const std::size_t end = fault.message.rfind("' failed in ");
  const auto position = [](const Dim3& at) { return fmt::format("[{},{},{}]", at.x, at.y, at.z); };
  std::fputs(fmt::format("{}:{}: kernel: block: {}, thread: {} Assertion `{}` failed.\n",
                         fault.file, fault.line.value_or(0), position(fault.block.value()),
                         position(fault.thread.value()), fault.message.substr(start, end - start))
                 .c_str(),
             stderr);
}

CUresult result_for(const Finding& fault) {
  switch (fault.kind) {
    case FindingKind::OutOfBounds:
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    case FindingKind::Misaligned:
      return CUDA_ERROR_MISALIGNED_ADDRESS;
    case FindingKind::Assert:
      return CUDA_ERROR_ASSERT;
    case FindingKind::Trap:
      return CUDA_ERROR_LAUNCH_FAILED;
    default:
      give_up("a GPU would not report this: " + fault.message);
  }
}

}  // namespace

ptx::GlobalMemory& KernelRunner::memory_for(CUmodule module) {
  const AddressMap& addresses = the<AddressMap>();
  if (std::exchange(version_of_views_, addresses.version()) != addresses.version()) {
    views_.clear();
  }
  std::unique_ptr<ptx::GlobalMemory>& view = views_[module];
  if (view) {
    return *view;
  }
  // An access must lie in one region, which holds since none straddles a page.
  std::vector<ptx::Region> regions;
  for (const auto& [first_page, mapping] : addresses.all()) {
    if (mapping.is_open) {
      regions.push_back({.address = {first_page},
                         .contents = Blob(mapping.contents->size()),
                         .symbol = mapping.module == module ? mapping.symbol : ""});
    }
  }
  view = std::make_unique<ptx::GlobalMemory>(std::move(regions));
  // The executor never loads a page of zeros, so it leaves alone what is put in their place.
  for (const auto& [first_page, mapping] : addresses.all()) {
    if (mapping.is_open) {
      mapping.contents->show_at(view->find(first_page)->host());
    }
  }
  return *view;
}

void KernelRunner::run(const KernelWork& kernel, const Context& context) {
  Function& function = *kernel.function;
  lower_once(function);
  ptx::GlobalMemory& memory = memory_for(function.module);
  OutsideWorld world(context);
  const std::vector<Texture> textures = all_textures();
  ptx::RunResult result;
  {
    const Unlocked unlocked;
    // On more threads, the executor would undo the stores before a fault.
    result = ptx::run(*function.program,
                      {kernel.grid, kernel.block, kernel.shared_bytes, kernel.cluster,
                       kernel.is_cooperative, kernel.parameters, 0, 0, textures},
                      memory, {.threads = 1, .observer = function.may_wait ? &world : nullptr});
    if (!result.printed.empty()) {
      std::fputs(result.printed.c_str(), stdout);
    }
    if (result.fault && result.fault->kind == FindingKind::Assert) {
      print_failed_assertion(*result.fault);
    }
  }
  if (result.fault) {
    throw Refusal{result_for(*result.fault)};
  }
}

}  // namespace ptxstep::stand_in
