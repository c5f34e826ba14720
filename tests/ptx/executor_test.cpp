#include <cfenv>
#include <numeric>

#include "ptx/analysis/parameter_use.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"
#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

std::vector<ptx::Module> compiled_modules() {
  return {ptx::parse_module(ptx_fixture("kernels_sm75.ptx"), "sm75"),
          ptx::parse_module(ptx_fixture("kernels_sm120.ptx"), "sm120")};
}

/// Such as "0:i32 8:f32* 16:i32*?", where the question mark is a guess.
std::string summary_of(const ptx::KernelUse& use) {
  std::string text;
  for (const ptx::ParameterUse& parameter : use.parameters) {
    const auto type = parameter.is_pointer ? parameter.pointee : parameter.type;
    text += fmt::format("{}{}:{}{}{}", text.empty() ? "" : " ", parameter.offset,
                        type ? to_string(*type) : "", parameter.is_pointer ? "*" : "",
                        parameter.pointee_is_guess ? "?" : "");
  }
  return text;
}

}  // namespace

TEST_CASE("compiled code sums a block through shuffles, shared memory and an atomic") {
  std::vector<float> numbers(512);
  std::iota(numbers.begin(), numbers.end(), 1.0F);
  for (const ptx::Module& module : compiled_modules()) {
    const auto outcome = run_on_buffers({module, "block_sum"}, {.grid = {4}, .block = {128}},
                                        {blob_holding(numbers), Blob(4)});
    CHECK(!outcome.fault);
    CHECK(values_in<float>(outcome.buffers[1])[0] == 256 * 513);
    CHECK(outcome.used_atomics);
  }
}

TEST_CASE("integer atomics whose results are unused run on every core, and lose no update") {
  const std::string body = R"(
      and.b32 r, t, 3; mad.wide.u32 l, r, 4, out;
      red.global.add.u32 [l], t;
      atom.max.s32 r1, [out+16], t;
      cvt.u64.u32 l1, t; red.global.add.u64 [out+24], l1;)";
  const ptx::Program program = program_of(kernel_around(body));
  CHECK(!program.lowered().needs_block_order);
  CHECK(program.lowered().blocks_communicate());
  constexpr std::uint32_t count = 2048 * 128;
  std::vector<std::uint32_t> expected(8);
  std::uint64_t sum = 0;
  for (std::uint32_t t = 0; t < count; ++t) {
    expected[t % 4] += t;
    sum += t;
  }
  expected[4] = count - 1;
  expected[6] = static_cast<std::uint32_t>(sum);
  expected[7] = static_cast<std::uint32_t>(sum >> 32);
  const auto outcome =
      run_on_buffers(program, {.grid = {2048}, .block = {128}}, {Blob(32)}, {.threads = 4});
  CHECK(values_in<std::uint32_t>(outcome.buffers[0]) == expected);
}

TEST_CASE("two kinds of atomic at one address take effect in the order of the blocks") {
  const std::string body = "red.global.add.u32 [out], 3; red.global.xor.b32 [out], t;";
  const ptx::Program program = program_of(kernel_around(body));
  std::uint32_t expected = 0;
  for (std::uint32_t t = 0; t < 50'000; ++t) {
    expected = (expected + 3) ^ t;
  }
  const auto outcome =
      run_on_buffers(program, {.grid = {50'000}, .block = {1}}, {Blob(4)}, {.threads = 4});
  CHECK(values_in<std::uint32_t>(outcome.buffers[0])[0] == expected);
}

TEST_CASE("compiled code prints, and then fails its assertion") {
  for (const ptx::Module& module : compiled_modules()) {
    const auto outcome =
        run_on_buffers({module, "report"}, {.block = {2}}, {blob_holding<int>({10, 3})});
    CHECK(outcome.printed == "value 10 2.50 0x40000000000\nvalue  3 0.75 0x800000000\n");
    REQUIRE(outcome.fault);
    CHECK(outcome.fault->kind == FindingKind::Assert);
    CHECK_CONTAINS(outcome.fault->message, "value != 3");
    CHECK(outcome.fault->file == "kernels.cu");
    CHECK(outcome.fault->thread == Dim3{1, 0, 0});
  }
}

TEST_CASE("a multiply and an add are left apart when asked, and in a debug build") {
  std::string text = kernel_around(
      "max.u32 r, t, 0x3F800001; mul.f32 r, r, r; sub.f32 r, r, 0f3F800002; st.global.f32 [out], "
      "r;");
  const auto result = [&](bool contract) {
    return values_in<float>(
        run_on_buffers(program_of(text, {contract}), {}, {Blob(4)}).buffers[0])[0];
  };
  CHECK(result(true) == 0x1p-46F);
  CHECK(result(false) == 0);
  text.insert(text.find("\n.address_size"), ", debug");
  CHECK(result(true) == 0);
}

TEST_CASE("the host's rounding mode does not reach the kernel") {
  const auto program =
      program_of(kernel_around("add.f32 r, 1.0, 0f00800000; st.global.f32 [out], r;"));
  std::fesetround(FE_UPWARD);
  const auto outcome = run_on_buffers(program, {}, {Blob(4)});
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(values_in<float>(outcome.buffers[0])[0] == 1);
}

TEST_CASE("a huge region costs only the pages that are touched") {
  const auto program =
      program_of(kernel_around("mad.wide.u32 l, t, 0x70000000, out; ld.global.u32 r, [l]; add.u32 "
                               "r, r, t; st.global.u32 [l], r;"));
  const Blob before = Blob(59 * gib).with_bytes(0x70000000, bytes_of("\x10"));
  const Blob after = run_on_buffers(program, {.block = {32}}, {before}).buffers[0];
  CHECK(after.pages().size() == 31);
  CHECK(BlobReader(after).value_at<std::uint32_t>(0x70000000) == 0x11);
  CHECK(BlobReader(after).value_at<std::uint32_t>(31 * 0x70000000ULL) == 31);
}

TEST_CASE("a fault gives its address and size, and instructions are counted by thread") {
  const auto program = program_of(kernel_around("st.global.u16 [mine], 1;"));
  const auto outcome = run_on_buffers(program, {.block = {3}}, {Blob(8)});
  REQUIRE(outcome.fault);
  CHECK(outcome.fault->address == first_buffer + 8);
  CHECK(outcome.access_bytes == 2);
  CHECK(run_on_buffers(program, {.grid = {3}, .block = {5}}, {Blob(64)}).thread_instructions ==
        15 * 7);
}

TEST_CASE("a variable lives in its region, and a recorded function address is put back") {
  const auto state_after = [](const std::string& initializer) {
    const auto program = program_of(kernel_around(
        "ld.const.u32 r, [step]; red.global.add.u32 [state+8], r; ld.global.u64 l, [state];"
        "shape: .callprototype _ (); call l, (), shape;",
        ".const .u32 step = 1; .func mark() { st.global.u32 [state+12], 9; ret; }"
        ".global .u64 state[2]" +
            initializer + ";"));
    ptx::GlobalMemory memory({{"a", {0x2004}, blob_holding<int>({2}), "step"},
                              {"b", {0x3000}, blob_holding<int>({0xABC0, 0, 40, 0}), "state"}});
    CHECK(!ptx::run(program, {.parameters = Bytes(8)}, memory).fault);
    return values_in<int>(memory.contents(1));
  };
  CHECK(state_after(" = {mark}") == std::vector{0xABC0, 0, 42, 9});
  // With no initialiser, nothing says what the recorded address means.
  CHECK_CONTAINS(error_of<UnsupportedError>([&] { state_after(""); }), "function is at 0xabc0");
}

TEST_CASE("launches that a GPU would refuse are refused") {
  const auto program = program_of(kernel_around(".shared .b8 tile[1024]; st.shared.u8 [tile], 0;"));
  const auto refusal = [&](const ptx::LaunchInput& launch) {
    return error_of([&] { run_on_buffers(program, launch, {Blob(4)}); });
  };
  CHECK_CONTAINS(refusal({.block = {64, 32}}), "2048 threads");
  CHECK_CONTAINS(refusal({.grid = {1, 0}}), "a grid of (1,0,1)");
  CHECK_CONTAINS(refusal({.shared_bytes = 227 * 1024}), "shared memory");
  CHECK_CONTAINS(refusal({.grid = {3}, .cluster = Dim3{2}}), "must divide the grid");
  CHECK_CONTAINS(error_of([&] { run_on_buffers(program, {}, {}); }), "8 bytes of parameters");
  CHECK_CONTAINS(
      error_of([] { ptx::GlobalMemory({{"a", {0}, Blob(9), ""}, {"b", {8}, Blob(1), ""}}); }),
      "'a' and 'b' overlap");
}

TEST_CASE("types are inferred from compiled code, whether its registers are typed or not") {
  for (const ptx::Module& module : compiled_modules()) {
    INFO(module.file_name);
    const std::string summary = summary_of(ptx::analyze_use(module, "typed"));
    CHECK(summary == "0:i32 8:i32* 16:u32* 24:f64* 32:f32* 40:f16* 48:f32* 56:f32* 64:f32 72:i64");
    CHECK(summary_of(ptx::analyze_use(module, "block_sum")) == "0:f32* 8:f32*");
  }
  const auto use =
      ptx::analyze_use(ptx::parse_module(ptx_fixture("module.ptx"), "module"), "mixed");
  CHECK(use.variables.at("zeros") == ElementType::I32);
  CHECK(use.variables.at("coefficients") == ElementType::I16);
}

TEST_CASE("a type that is only copied, or used in two ways, is a guess") {
  const auto summary = [](std::string_view body, std::string_view declarations = {}) {
    return summary_of(
        ptx::analyze_use(ptx::parse_module(kernel_around(body, declarations), "m"), "k"));
  };
  CHECK(summary("ld.global.b32 r, [mine]; st.global.b32 [out], r;") == "0:i32*?");
  CHECK(summary("ld.global.f64 l, [out]; ld.global.f64 l, [mine]; st.global.f32 [out], r;") ==
        "0:f64*?");
  CHECK(summary("ld.global.b32 r, [mine]; mma.sync.f32.bf16.bf16.f32 {r1}, {r}, {r}, {r1};") ==
        "0:bf16*");
  CHECK(summary("ld.global.b32 r, [mine]; mov.b32 {h, h1}, r; cvt.f32.f16 r1, h1;") == "0:f16*");
  CHECK(summary("ld.global.b16 h, [mine]; mov.b32 r, {h, h1}; mov.b32 {h2, h3}, r; cvt.f32.f16 r1, "
                "h2;") == "0:f16*");
  CHECK(summary(".shared .b32 s; ld.global.b32 r, [mine]; st.shared.b32 [s], r; ld.shared.b32 r1, "
                "[s]; abs.f32 r2, r1;") == "0:f32*");
  CHECK(
      summary(
          ".param .b64 a; st.param.b64 [a], mine; call clear, (a);",
          ".func clear(.param .b64 to) { .reg .b64 a; ld.param.b64 a, [to]; st.f32 [a], 0.0; }") ==
      "0:f32*");
}

}  // namespace ptxstep::test
