#include "ptx/link/link.hpp"

#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

std::string unit_with(std::string_view statements) {
  return std::string(ptx_header) + std::string(statements);
}

/// Stores what `callee` returns.
std::string unit_calling(std::string_view kernel, std::string_view callee) {
  return unit_with(fmt::format(R"(
    .extern .func (.param .b32 r) {1}();
    .global .u32 local = 1000;
    .visible .entry {0}(.param .u64 out) {{
      .reg .b32 a, b; .reg .b64 p; .param .b32 r;
      call (r), {1}, (); ld.param.b32 a, [r];
      ld.global.u32 b, [local]; add.u32 a, a, b;
      ld.param.u64 p, [out]; st.global.u32 [p], a;
    }})",
                               kernel, callee));
}

std::string unit_returning(std::string_view linkage, std::string_view name, int value) {
  return unit_with(fmt::format(R"(
    .global .u32 local = {};
    {} .func (.param .b32 r) {}() {{ .reg .b32 a; ld.global.u32 a, [local]; st.param.b32 [r], a; }})",
                               value, linkage, name));
}

int result_when_linked(const std::vector<std::string>& units, std::string_view kernel) {
  const ptx::Module module =
      ptx::parse_module(ptx::link_for_kernel(units, kernel).value(), "linked");
  return values_in<int>(run_on_buffers(ptx::Program(module, kernel), {}, {Blob(4)}).buffers[0])[0];
}

}  // namespace

TEST_CASE("linking keeps each unit's local names apart, and prefers a strong definition") {
  const std::string caller = unit_calling("k", "f");
  const std::string weak = unit_returning(".weak", "f", 2);
  const std::string local = unit_returning("", "f", 4);
  CHECK(result_when_linked({local, weak, caller, unit_returning(".visible", "f", 3)}, "k") == 1003);
  CHECK(result_when_linked({local, weak, caller}, "k") == 1002);
}

TEST_CASE("a kernel's unit is found by its whole name, and joined only with what it needs") {
  const std::vector units{unit_with(".extern .entry k(.param .u64 out);"), unit_calling("k2", "g"),
                          unit_calling("k", "f"), std::string("f, in text that is not PTX"),
                          unit_returning(".visible", "f", 3)};
  CHECK(result_when_linked(units, "k") == 1003);
  CHECK(ptx::link_for_kernel(units, "k2") == units[1]);
  CHECK(!ptx::link_for_kernel(units, "k3"));
}

}  // namespace ptxstep::test
