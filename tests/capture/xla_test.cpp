#include <doctest/doctest.h>

#include "capture/frameworks/frameworks.hpp"
#include "capture/frameworks/xla/hlo_text.hpp"
#include "capture/frameworks/xla/operations.hpp"

namespace ptxstep {
namespace {

constexpr const char* fusion_text =
    "loop_fusion.2 = (f32[10,100]{0,1}, pred[]) fusion(x.1, y.1), kind=kLoop, "
    "calls=fused_multiply, metadata={op_name=\"jit(step)/mul\" stack_frame_id=3}";
constexpr const char* fused_text = R"(
fused_multiply {
  param_1.2 = bf16[100]{0} parameter(1)
  param_0.1 = s32[10,100]{1,0} parameter(0), metadata={op_name="x"}
  ROOT tuple = (f32[10,100]{0,1}, pred[]) tuple(a, b)
} // fused_multiply)";

/// Launches a kernel with these pointers inside XLA's ranges.
Operator launch_in_ranges(const XlaRange& module, const XlaRange& thunk,
                          const std::vector<std::uint64_t>& pointers) {
  push_xla_range(module);
  push_xla_range({.title = "Thunk:#hlo_op=while.1#"});
  push_xla_range(thunk);
  push_xla_range({});
  Caller caller{.hlo = HloOperation::current()};
  for (int i = 0; i < 4; ++i) {
    pop_xla_range();
  }
  CHECK(HloOperation::current() == nullptr);
  REQUIRE(caller.hlo != nullptr);
  caller.site = caller.hlo->site();
  std::vector<ParameterPlace> layout;
  layout.reserve(pointers.size());
  for (std::uint32_t i = 0; i < pointers.size(); ++i) {
    layout.push_back({8 * i, 8});
  }
  bind_hlo_arguments(caller, {layout, std::as_bytes(std::span(pointers))});
  return caller.op->describe(process_pools());
}

constexpr XlaRange step_module{
    .title = "XlaModule:#prefix=jit(step),hlo_module=jit_step,program_id=4#",
    .locations = "\n/home/a b/train.py:30:4[&lt;module&gt;]\n"};
constexpr XlaRange fusion_thunk{
    .title = "Thunk:#name=vmap(f, g)/mul,hlo_op=loop_fusion.2,unique_hlo_op_id=9#",
    .instruction = fusion_text,
    .called = fused_text,
    .locations =
        "\n- /home/a b/train.py:11:8[Model.step]\n-- /home/a b/train.py:3:1[old] sin\n"
        "-- /home/a b/train.py:7:11[layer] mul\n"};

TEST_CASE("a fusion's kernel has its name, its line and its tensors") {
  const Operator step = launch_in_ranges(step_module, fusion_thunk, {0x10000, 0x20000, 0x30000, 8});
  CHECK(step.site == OperatorSite{.name = "loop_fusion.2",
                                  .module = "jit(step)/vmap(f, g)/mul",
                                  .host = HostLine{"/home/a b/train.py", 7, "layer"}});
  using enum ElementType;
  using enum TensorRole;
  CHECK(step.tensors == std::vector<Tensor>{
                            {"x.1", "x.1", Input, {0x10000}, I32, {10, 100}, {100, 1}},
                            {"y.1", "y.1", Input, {0x20000}, BF16, {100}, {1}},
                            {"out[0]", "out[0]", Output, {0x30000}, F32, {10, 100}, {1, 10}},
                            {"out[1]", "out[1]", Output, {8}, U8, {}, {}},
                        });
}

TEST_CASE("a kernel whose arguments are not the fusion's has no tensors") {
  CHECK(launch_in_ranges(step_module, fusion_thunk, {0x10000, 0x20000, 0x30000}).tensors.empty());
  process_pools().add_block({0x50000}, 3999);
  CHECK(launch_in_ranges(step_module, fusion_thunk, {0x50000, 2, 4, 8}).tensors.empty());
  process_pools().remove_block({0x50000});
}

TEST_CASE("a function of JAX's own does not have the line that first called it") {
  const XlaRange module{"XlaModule:#hlo_module=jit_multiply,program_id=5#"};
  const Operator step = launch_in_ranges(module, fusion_thunk, {});
  CHECK(!step.site.host);
}

TEST_CASE("only plain arrays of a fusion that XLA compiles are tensors") {
  const auto count = [](std::string_view instruction) {
    return tensors_of_fusion(instruction, "p = f32[2]{0} parameter(0)").size();
  };
  CHECK(count("f = f32[2]{0} fusion(a), kind=kLoop") == 2);
  CHECK(count("f = (u8[], u8[], u8[], u8[], u8[], /*index=5*/u8[]) fusion(), kind=kInput") == 6);
  CHECK(count(R"(f = f32[2]{0} fusion(a), kind=kCustom, {"kind":"__triton_gemm"})") == 2);
  CHECK(count(R"(f = f32[2]{0} fusion(a), kind=kCustom, {"kind":"__cudnn$fusion"})") == 0);
  CHECK(count("f = f32[2]{0} custom-call(a)") == 0);
  CHECK(count("f = f32[2]{0} fusion(a, b), kind=kLoop") == 0);
  for (const char* shape : {"s4[2]{0:E(4)}", "f32[<=2]{0}", "f32[2]{1}", "f32[2]", "token[]"}) {
    CHECK(count(fmt::format("f = {} fusion(a), kind=kLoop", shape)) == 0);
  }
}

}  // namespace
}  // namespace ptxstep
