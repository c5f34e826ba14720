#include "ptx/trace/editor.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

std::string code_for_position(std::string_view special, const Dim3& size) {
  std::string code;
  for (const auto& [axis, extent] : {std::pair('z', size.z), {'y', size.y}, {'x', size.x}}) {
    if (extent != 1) {
      code += fmt::format(
          "mov.u32 %_w,%{}.{}; cvt.u64.u32 %_v,%_w; mad.lo.u64 %_thread,%_thread,{},%_v;", special,
          axis, extent);
    }
  }
  return code;
}

std::string common_prologue(const TraceTarget& target) {
  return fmt::format(
      ".reg .b64 %_thread,%_data,%_first,%_count,%_a,%_s,%_t,%_v; .reg .b32 %_w,%_x;"
      ".reg .b16 %_n; .reg .pred %_g,%_p,%_q;"
      "mov.u64 %_thread,0; {} {} mov.u64 %_t,{};"
      "ld.global.u64 %_data,[%_t]; ld.global.u64 %_first,[%_t+8]; ld.global.u64 %_count,[%_t+16];",
      code_for_position("ctaid", target.grid), code_for_position("tid", target.block),
      target.control.value);
}

RecordedSpace recorded_space(Space space) {
  switch (space) {
    case Space::Global:
      return RecordedSpace::Global;
    case Space::Shared:
      return RecordedSpace::Shared;
    case Space::Local:
      return RecordedSpace::Local;
    default:
      return RecordedSpace::Other;
  }
}

}  // namespace

TraceEditor::TraceEditor(const TracedKernel& kernel, const TraceTarget& target) : kernel_(kernel) {
  const LoweredKernel& lowered = kernel.lowered();
  for (const auto& [address, function] : lowered.functions) {
    at_start(function, common_prologue(target));
  }
  // Without .maxntid, ptxas may use more registers than a block of this size can have.
  if (!lowered.info.max_threads && !lowered.info.required_block) {
    insertions_[{kernel.body_of(lowered.functions.at(lowered.address)).begin, 0}] =
        fmt::format(" .maxntid {},{},{} ", target.block.x, target.block.y, target.block.z);
  }
  // PTX does not carry --fmad=false, and half-precision sums lack `.rn`. Add it to prevent fusion.
  for (const TraceSite& site : kernel.sites()) {
    if (!target.may_fuse && site.is_unrounded_sum()) {
      const std::uint64_t modifiers =
          kernel.text().find(site.uses->mnemonic + ".", site.uses->spelling.begin) + 3;
      insertions_[{modifiers, 0}] = ".rn";
    }
  }
}

void TraceEditor::at_start(const LoweredFunction& function, std::string_view code) {
  insertions_[{kernel_.body_of(function).begin + 1, 0}] += code;
}

void TraceEditor::at_end(const LoweredFunction& function, std::string_view code) {
  insertions_[{kernel_.body_of(function).end - 1, 1}] += code;
}

void TraceEditor::before(const TraceSite& site, std::string_view code) {
  insertions_[{site.uses->spelling.begin, 1}] += code;
}

void TraceEditor::after(const TraceSite& site, std::string_view code) {
  insertions_[{site.uses->spelling.end, 0}] += code;
}

std::string TraceEditor::finish() const {
  std::string text;
  std::uint64_t copied = 0;
  for (const auto& [place, code] : insertions_) {
    text.append(kernel_.text(), copied, place.first - copied).append(code);
    copied = place.first;
  }
  return text.append(kernel_.text(), copied);
}

std::string code_for_guard(const TraceSite& site) {
  if (!site.uses->guard) {
    return "setp.eq.u32 %_g,0,0;";
  }
  return fmt::format(
      "{}.pred %_g,{};",
      site.uses->text.starts_with("@!") || site.uses->text.starts_with("@ !") ? "not" : "mov",
      site.uses->guard->name);
}

std::string code_for_bits(const RegisterUse& use) {
  if (use.name.ends_with(" half")) {
    return fmt::format("mov.b128 {},{};",
                       use.name.ends_with("low half") ? "{%_v,%_t}" : "{%_t,%_v}",
                       use.name.substr(0, use.name.rfind('.')));
  }
  if (use.declared == Type::Pred) {
    return fmt::format("selp.b64 %_v,1,0,{};", use.name);
  }
  switch (width_of(use.declared)) {
    case 1:
      return fmt::format("cvt.u64.u8 %_v,{};", use.name);
    case 2:
      return fmt::format("mov.b16 %_n,{}; cvt.u64.u16 %_v,%_n;", use.name);
    case 4:
      return fmt::format("mov.b32 %_w,{}; cvt.u64.u32 %_v,%_w;", use.name);
    default:
      return fmt::format("mov.b64 %_v,{};", use.name);
  }
}

std::string code_for_bits(const Input& input) {
  return input.use != nullptr ? code_for_bits(*input.use)
                              : fmt::format("mov.b64 %_v,{:#x};", input.constant);
}

std::string code_for_address(const TraceSite& site) {
  const auto& [name, displacement] = site.uses->address.value();
  const auto base = std::ranges::find_if(site.inputs, &Input::is_address);
  const std::string code = base != site.inputs.end()
                               ? code_for_bits(*base)
                               : fmt::format("mov.u64 %_v,{};", name.empty() ? "0" : name);
  return code + fmt::format("add.s64 %_a,%_v,{};", static_cast<std::int64_t>(displacement));
}

std::string code_for_space(const TraceSite& site) {
  const Space space = site.op->modes.space;
  if (space == Space::Generic) {
    return fmt::format(
        "isspacep.shared %_p,%_a; isspacep.local %_q,%_a; selp.b64 %_s,{},0,%_p;"
        "selp.b64 %_s,{},%_s,%_q; @%_p cvta.to.shared.u64 %_a,%_a; @%_q cvta.to.local.u64 %_a,%_a;",
        static_cast<int>(RecordedSpace::Shared), static_cast<int>(RecordedSpace::Local));
  }
  const bool is_short = space == Space::Shared || space == Space::Local;
  return fmt::format("mov.b64 %_s,{};{}", static_cast<int>(recorded_space(space)),
                     is_short ? "and.b64 %_a,%_a,0xFFFFFFFF;" : "");
}

}  // namespace ptxstep::ptx
