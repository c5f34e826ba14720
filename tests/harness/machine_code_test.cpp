// NVIDIA does not publish the encoding, so the fields that are read are held against its assembler.

#include "harness/compile/compiler.hpp"
#include "harness/machine/patched_kernel.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

constexpr const char* instruction_samples = R"cu(
#define KERNEL(name, body) extern "C" __global__ void name(int* p, int* q) { body; }
#define PTX(text) asm volatile(text :: "l"(p), "l"(q) : "memory")
KERNEL(plain, *p = *q)
KERNEL(volatile_store, *(volatile int*)p = 1)
KERNEL(fence, *p = 1; __threadfence(); *q = 1)
KERNEL(swap, *q = atomicCAS(p, 1, 2))
KERNEL(arrive, PTX("bar.arrive 5, 64;"))
KERNEL(wait, PTX("bar.sync 1, 64;"))
KERNEL(trap, if (*p) __trap())
KERNEL(product, *(float*)p *= *(float*)q)
KERNEL(shared_lock, __shared__ int lock; *p = atomicExch(&lock, 1))
#if __CUDA_ARCH__ >= 800
KERNEL(copy_signal, PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];"))
#endif
#if __CUDA_ARCH__ >= 900
KERNEL(bulk, PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;"))
KERNEL(cluster, PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;"))
KERNEL(tensor_map, PTX("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {0}], [%1];"))
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
KERNEL(warpgroup, PTX("{ .reg .f32 d<4>; wgmma.fence.sync.aligned;"
  "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0, d1, d2, d3}, %0, %1, 0, 1, 1, 0, 0;"
  "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; st.f32 [%0], d0; }"))
#endif
#ifdef __CUDA_ARCH_FEAT_SM100_ALL
KERNEL(warpgroup, PTX("{ .reg .b32 d; ld.b32 d, [%0];"
  "tcgen05.mma.cta_group::1.kind::f16 [d], %0, %1, d, 0; }"))
#endif
)cu";

template <typename Test>
bool holds_at_some_pc(const ptx::MachineCode& code, Test test) {
  for (std::uint32_t pc = 0; code.function_at(pc) != nullptr; pc += 16) {
    if ((code.*test)(pc)) {
      return true;
    }
  }
  return false;
}

}  // namespace

TEST_CASE("each kind of instruction is recognised, and only where it is") {
  using ptx::MachineCode;
  for (const std::string target : {"75", "80", "90a", "100a"}) {
    const Bytes cubin =
        load_code({.path = "k.cu", .text = instruction_samples, .options = {"-arch=sm_" + target}},
                  0)
            .code->binary.read_all();
    for (const std::string kernel :
         {"plain", "volatile_store", "fence", "swap", "arrive", "wait", "trap", "product",
          "cluster", "tensor_map", "warpgroup", "shared_lock", "copy_signal", "bulk"}) {
      INFO(target, " ", kernel);
      const std::optional<MachineCode> code = MachineCode::of(cubin, kernel);
      if (!code) {
        CHECK(!target.ends_with('a'));
        continue;
      }
      CHECK(code->has_strong_store() == (kernel == "volatile_store"));
      CHECK(code->has_fence() == (kernel == "fence"));
      CHECK(holds_at_some_pc(*code, &MachineCode::follows_fence) == (kernel == "fence"));
      CHECK(holds_at_some_pc(*code, &MachineCode::is_compare_and_swap) == (kernel == "swap"));
      CHECK(code->has_float_arithmetic() == (kernel == "product"));
      CHECK(code->may_signal_in_shared_memory() == (kernel == "shared_lock"));
      CHECK(code->has_signalled_copies() == (kernel == "copy_signal" || kernel == "bulk"));
      CHECK(code->has_cluster_barrier() == (kernel == "cluster"));
      CHECK(code->uses_tensor_maps() == (kernel == "tensor_map"));
      CHECK(code->has_asynchronous_products() == (kernel == "warpgroup"));
      CHECK(code->arrivals().size() == (kernel == "arrive" ? 1 : 0));
      for (const std::uint32_t pc : code->arrivals()) {
        CHECK(code->arrivals_between(0, pc + 16) == std::vector{5U});
        // An endless branch follows the exit.
        CHECK(code->arrivals_between(0, pc + 64).empty());
      }
      if (kernel == "plain" || kernel == "wait" || kernel == "trap") {
        CHECK(code->has_load_between(0, 1024) == (kernel != "wait"));
        CHECK(code->traps().size() == (kernel == "trap" ? 1 : 0));
        CHECK(MachineCode::of(code->cubin_with_exits_for_traps(), kernel)->traps().empty());
      }
    }
  }
}

TEST_CASE("the patches compile") { CHECK(compile_patches(90).size() != 0); }

}  // namespace ptxstep
