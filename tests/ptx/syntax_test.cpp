#include "ptx/container/module_info.hpp"
#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

ptx::Module module_with(const std::string& text) {
  return ptx::parse_module(std::string(ptx_header) + text, "m.ptx");
}

std::string syntax_error_in(const std::string& text) {
  return error_of([&] { module_with(text); });
}

std::uint64_t constant_value(const std::string& type, const std::string& expression) {
  const auto module = module_with(".global ." + type + " v = " + expression + ";");
  Bytes bytes = module.variables.at(0).initial;
  bytes.resize(8);
  return load<std::uint64_t>(bytes);
}

}  // namespace

TEST_CASE("the header is read without the rest") {
  const auto header =
      ptx::read_header("/* a */ // b\n.version 8.10\n.target sm_90a, debug\n.entry (((");
  REQUIRE(header);
  CHECK(header->version_major == 8);
  CHECK(header->version_minor == 10);
  CHECK(header->target == "sm_90a");
  CHECK(header->architecture() == 90);
  CHECK(header->is_debug);
  CHECK(!ptx::read_header("__global__ void k() {}"));
  CHECK(!ptx::read_header(""));
}

TEST_CASE("constant expressions follow C") {
  CHECK(constant_value("u64", "1 + 2 * 3 << 1") == 14);
  CHECK(constant_value("u64", "010 + 0b11 + 0xfU") == 26);
  CHECK(constant_value("s64", "-7 / 2") == static_cast<std::uint64_t>(-3));
  CHECK(constant_value("u64", "-1 < 0 ? WARP_SZ : 5") == 32);
  CHECK(constant_value("u64", "(.u64)-1 < 0 || !1") == 0);
  CHECK(constant_value("u8", "0xFF00(0x1234)") == 0x12);
  CHECK(constant_value("f32", "-1.5e+1") == 0xC1700000);
  CHECK(constant_value("f64", "0f3F800000") == 0x3FF0000000000000);
}

TEST_CASE("the rarer parts of the grammar parse") {
  const ptx::Module module = module_with(R"(
    .file 1 "/src" "a\\b.cu"
    .extern .func stop() .noreturn;
    .weak .func twin(); .func real() { ret; } .alias twin, real;
    .global .texref image; .global .samplerref sampler = { filter_mode = nearest };
    .global .attribute(.managed) .align 4 .u16 open[][2] = {{1, 2}, {3}};
    .visible .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b) .reqntid 32, 2 .maxnreg 40
    {
      .pragma "nounroll";
      @!%p tex.2d.v4.f32.f32 {%a, %b, _, _}|%q, [image, {%x, %y}];
      ld.global.L2::128B.u32 %a, [%rd+-4]; vmad.s32.s32.s32 %a, -%b.h0, %c, (1 + 2);
    }
    .section .debug_info { .b32 .debug_abbrev+4 $label: .b8 1, 2 })");
  CHECK(module.source_files.at(1) == "/src/a\\b.cu");
  CHECK(module.find_function("twin") == module.find_function("real"));

  const ptx::ModuleInfo info = ptx::describe(module);
  CHECK(info.external_functions == std::vector<std::string>{"stop"});
  REQUIRE(info.variables.size() == 1);
  CHECK(info.variables[0].size == 8);
  CHECK(info.kernels.at(0).required_block == Dim3{32, 2, 1});
  CHECK(info.kernels.at(0).parameters.at(1).offset == 8);

  const auto instructions = ptx::parse_body(module, module.kernel("k")).instructions;
  REQUIRE(instructions.size() == 3);
  CHECK(instructions[0].guard->negated);
  CHECK(instructions[0].operands.at(0).items.at(0).items.size() == 4);
  CHECK(instructions[1].form() == "ld.global.L2::128B.u32");
  CHECK(instructions[1].line == 14);
  CHECK(instructions[1].operands.at(1).value == static_cast<std::uint64_t>(-4));
  CHECK(instructions[2].operands.at(1).component == "h0");
  CHECK(instructions[2].operands.at(3).value == 3);
}

TEST_CASE("a syntax error names its file, line and cause") {
  CHECK(syntax_error_in(".entry k() {\nadd.s32 a, b c;\n}") == "m.ptx:5: expected ';', found 'c'");
  CHECK_CONTAINS(syntax_error_in(".entry k() { ret;"), "the text ends");
  CHECK_CONTAINS(syntax_error_in("\n/* open"), "m.ptx:5: this comment never ends");
  CHECK_CONTAINS(syntax_error_in(".file 1 \"open"), "this string never ends");
  CHECK_CONTAINS(syntax_error_in(".entry k() { a: a: ret; }"), "'a' is defined twice");
  CHECK_CONTAINS(syntax_error_in(".global .u8 v[2] = {1, 2, 3};"), "too many values for 'v'");
  CHECK_CONTAINS(syntax_error_in(".global .u32 v = 1 / 0;"), "'/' is not defined");
  CHECK_CONTAINS(syntax_error_in(".global .u64 v = 99999999999999999999;"), "expected a number");
  CHECK_CONTAINS(syntax_error_in(".global .align 3 .u8 v;"), "power of two");
  CHECK_CONTAINS(error_of([] { module_with("").kernel("k"); }), "m.ptx has no kernel named 'k'");
}

TEST_CASE("a little text cannot ask for much stack or memory") {
  CHECK_CONTAINS(syntax_error_in(".entry k() " + std::string(100000, '{')), "nested more than");
  CHECK_CONTAINS(syntax_error_in(".global .u32 v = " + std::string(100000, '(')), "nested more");
  CHECK_CONTAINS(syntax_error_in(".global .u64 v[0xffffffff][0xffffffff];"), "too large");
  CHECK_CONTAINS(syntax_error_in(".global .u8 v[2][0xffffffff] = {{1}, {1}};"), "too sparse");
}

}  // namespace ptxstep::test
