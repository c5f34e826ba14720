#include "base/text.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "ptx/trace/instrument.hpp"

namespace ptxstep::ptx {
namespace {

/// Sets `%_q` to whether `%_a` is a global address that may be used.
std::string code_to_test_global(const TracedKernel& kernel, const std::vector<ByteRange>& mapped) {
  // The device heap's range is unknown, so every address passes if the kernel calls malloc.
  std::string code = fmt::format("setp.{}.u32 %_q,0,0;", kernel.calls("malloc") ? "eq" : "ne");
  for (const ByteRange& range : mapped) {
    code += fmt::format("sub.s64 %_t,%_a,{:#x}; setp.lt.or.u64 %_q,%_t,{:#x},%_q;", range.begin,
                        range.size());
  }
  for (const LoweredVariable* variable : kernel.variables()) {
    code += fmt::format("mov.u64 %_t,{}; sub.s64 %_t,%_a,%_t; setp.lt.or.u64 %_q,%_t,{},%_q;",
                        variable->name, variable->size);
  }
  return code;
}

/// Clears `%_g` unless the access is misaligned or out of bounds.
std::string code_to_test_access(const TraceSite& site, const std::string& test_global,
                                std::uint64_t shared_end) {
  const Space space = site.op->modes.space;
  std::string code =
      code_for_address(site) + code_for_space(site) +
      fmt::format("and.b64 %_t,%_a,{}; setp.ne.u64 %_bad,%_t,0;", site.access_bytes() - 1);
  if (space == Space::Global || space == Space::Generic) {
    code += test_global + "setp.eq.and.u64 %_p,%_s,0,!%_q; or.pred %_bad,%_bad,%_p;";
  }
  if (space == Space::Shared || space == Space::Generic) {
    code += fmt::format(
        "and.b64 %_t,%_a,{:#x}; setp.ge.u64 %_q,%_t,{}; setp.eq.and.u64 %_p,%_s,{},%_q;"
        "or.pred %_bad,%_bad,%_p;",
        shared_offset_of(UINT64_MAX), shared_end, static_cast<int>(RecordedSpace::Shared));
  }
  return code + "and.pred %_g,%_g,%_bad;";
}

/// Writes a Suspect. The fence makes the store reach host memory before the fault ends the launch.
std::string code_to_report(std::size_t site) {
  return fmt::format(
      "and.pred %_g,%_g,%_fresh; @%_g not.pred %_fresh,%_fresh;"
      "mad.lo.u64 %_v,%_thread,4,%_s; mad.lo.u64 %_v,%_v,{:#x},{};"
      "and.b64 %_t,%_thread,{}; mad.lo.u64 %_t,%_t,{},%_data;"
      "@%_g st.global.v2.b64 [%_t],{{%_v,%_a}}; @%_g membar.sys;",
      1U << 22, site + 1, suspect_slots - 1, sizeof(Suspect));
}

}  // namespace

std::string instrument_for_suspects(const TracedKernel& kernel, const TraceTarget& target,
                                    const std::vector<ByteRange>& mapped,
                                    std::uint64_t shared_end) {
  TraceEditor editor(kernel, target);
  for (const auto& [address, function] : kernel.lowered().functions) {
    editor.at_start(function, ".reg .pred %_bad,%_fresh; setp.eq.u32 %_fresh,0,0;");
  }
  const std::string test_global = code_to_test_global(kernel, mapped);
  for (std::size_t i = 0; i < kernel.sites().size(); ++i) {
    const TraceSite& site = kernel.sites()[i];
    if (records_address(site)) {
      editor.before(site, code_for_guard(site) +
                              code_to_test_access(site, test_global, shared_end) +
                              code_to_report(i));
    } else if (site.is(Opcode::Trap, Opcode::Brkpt) ||
               (site.role == Role::Call && contains(site.uses->text, "__assertfail"))) {
      editor.before(site,
                    code_for_guard(site) + "mov.b64 %_a,0; mov.b64 %_s,0;" + code_to_report(i));
    }
  }
  return editor.finish();
}

}  // namespace ptxstep::ptx
