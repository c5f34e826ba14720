#include <algorithm>

#include "ptx/trace/instrument.hpp"

namespace ptxstep::ptx {
namespace {

/// If `%_g` is true, hashes the word `%_w` and its address, `%_a` plus `offset`, into `%_hash`. The
/// words' hashes are added up, so their order does not matter.
std::string code_to_hash_word(std::uint32_t offset) {
  return fmt::format(
      "cvt.u32.u64 %_x,%_a; add.u32 %_x,%_x,{}; mad.lo.u32 %_x,%_x,0x9E3779B1,%_w;"
      "mul.lo.u32 %_x,%_x,0x85EBCA77; shr.u32 %_w,%_x,15; xor.b32 %_x,%_x,%_w;"
      "mul.lo.u32 %_x,%_x,0xC2B2AE3D; or.b32 %_x,%_x,1; @%_g add.u32 %_hash,%_hash,%_x;",
      offset);
}

std::string code_to_hash_inputs(const TraceSite& site) {
  std::string code;
  std::uint32_t offset = 0;
  for (const Input& input : site.inputs) {
    if (input.is_address() || (site.accesses_memory() && offset >= site.access_bytes())) {
      continue;
    }
    const std::uint32_t size = std::max(width_of(input.type), 1U);
    code += code_for_bits(input);
    code += fmt::format("cvt.u32.u64 %_w,%_v; and.b32 %_w,%_w,{:#x};",
                        mask_of(input.type) & UINT32_MAX);
    code += code_to_hash_word(offset);
    if (size == 8) {
      code += "shr.u64 %_v,%_v,32; cvt.u32.u64 %_w,%_v;" + code_to_hash_word(offset + 4);
    }
    offset += size;
  }
  return code;
}

std::string code_to_hash_global_store(const TraceSite& site) {
  // One comparison shows whether the two ranges overlap.
  return code_for_guard(site) + code_for_address(site) +
         fmt::format(
             "sub.s64 %_t,%_a,%_first; add.s64 %_t,%_t,{0}; add.s64 %_v,%_count,{0};"
             "setp.lt.and.u64 %_g,%_t,%_v,%_g;",
             site.access_bytes() - 1) +
         (site.op->modes.space == Space::Generic ? "isspacep.global %_p,%_a; and.pred %_g,%_g,%_p;"
                                                 : "") +
         code_to_hash_inputs(site);
}

/// Hashes a store's values but not its address, which may differ between devices.
std::string code_to_hash_values(const TraceSite& site) {
  return code_for_guard(site) + "and.pred %_g,%_g,%_hidden; mov.b64 %_a,0;" +
         code_to_hash_inputs(site);
}

bool copies_out_of_shared_memory(const TraceSite& site) {
  return site.is(Category::AsyncCopy) && site.uses->space == Space::Global &&
         site.has(Space::Shared);
}

}  // namespace

std::string instrument_for_hashes(const TracedKernel& kernel, const TraceTarget& target,
                                  std::string_view variable) {
  // Each function keeps its own sum, and adds it to the thread's before a call, return or exit.
  constexpr std::string_view flush =
      "mad.lo.u64 %_t,%_thread,4,%_data; setp.ne.u32 %_p,%_hash,0; @%_p ld.global.u32 %_w,[%_t];"
      "@%_p add.u32 %_w,%_w,%_hash; @%_p st.global.u32 [%_t],%_w; mov.u32 %_hash,0;";
  TraceEditor editor(kernel, target);
  for (const auto& [address, function] : kernel.lowered().functions) {
    editor.at_start(function,
                    fmt::format(".reg .b32 %_hash; .reg .pred %_hidden; mov.u32 %_hash,0;"
                                "setp.ge.u64 %_hidden,%_count,{}; and.b64 %_count,%_count,{};",
                                with_hidden_stores, with_hidden_stores - 1));
    if (!variable.empty()) {
      editor.at_start(function,
                      fmt::format("mov.u64 %_t,{}; add.s64 %_first,%_first,%_t;", variable));
    }
    editor.at_end(function, flush);
  }
  const bool shared_reaches_outputs =
      std::ranges::any_of(kernel.sites(), copies_out_of_shared_memory);
  for (const TraceSite& site : kernel.sites()) {
    const Space space = site.op->modes.space;
    const bool writes = site.role == Role::Store || site.role == Role::Atomic;
    if (writes && (space == Space::Global || space == Space::Generic)) {
      editor.before(site, code_to_hash_global_store(site));
    } else if ((site.is(Opcode::Wmma) && site.role == Role::UntracedStore) ||
               (shared_reaches_outputs &&
                (site.is(Opcode::Stmatrix) || (writes && space == Space::Shared)))) {
      editor.before(site, code_to_hash_values(site));
    } else if (site.op->flow == Flow::Exit || site.op->flow == Flow::Return ||
               site.op->flow == Flow::Call) {
      editor.before(site, flush);
    }
  }
  return editor.finish();
}

}  // namespace ptxstep::ptx
