#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/builtins.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {
namespace {

void run_trap(const Op& op, Warp& warp, LaneMask lanes) {
  raise_fault({op, warp, first_lane(lanes)}, FindingKind::Trap, "the kernel executed a trap");
}

/// Takes a call's list of arguments or results, if the next operand is a list.
std::vector<FrameRange> next_call_list(Decoder& d) {
  const auto& operands = d.instruction().operands;
  std::vector<FrameRange> ranges;
  if (d.operands_left() == 0 ||
      operands[operands.size() - d.operands_left()].kind != Operand::Kind::List) {
    return ranges;
  }
  for (const Operand& item : d.next_operand().items) {
    const Variable* variable = d.variable_named(item);
    if (variable == nullptr || variable->space != Space::Parameter || item.value != 0 ||
        d.function().address_of(*variable).space != Space::Local) {
      d.unsupported("arguments and results that are not .param variables");
    }
    ranges.push_back({static_cast<std::uint32_t>(d.function().address_of(*variable).offset),
                      static_cast<std::uint32_t>(variable->size)});
  }
  return ranges;
}

Op& emit_builtin_call(Decoder& d, std::string_view name, const CallSite& call) {
  const Builtin* builtin = find_builtin(name);
  if (builtin == nullptr) {
    d.unsupported(fmt::format("the external function {}", name));
  }
  if (call.parameters.size() != builtin->parameter_count) {
    d.invalid(fmt::format("{} takes {} arguments", name, builtin->parameter_count));
  }
  d.kernel().output().needs_block_order |= builtin->needs_block_order;
  if (builtin->is_arbitrary) {
    d.note_approximation("malloc");
  }
  return d.emit(builtin->handler, {});
}

BarrierKind take_barrier_kind(Decoder& d) {
  if (!d.take(Modifier::Red)) {
    return d.take_one_of({Modifier::Sync, Modifier::Arrive}) == 0 ? BarrierKind::Sync
                                                                  : BarrierKind::Arrive;
  }
  const BarrierKind kind = std::array{BarrierKind::Count, BarrierKind::All, BarrierKind::Any}.at(
      d.take_one_of({Modifier::Popc, Modifier::And, Modifier::Or}));
  d.take_type({kind == BarrierKind::Count ? Type::U32 : Type::Pred});
  return kind;
}

}  // namespace

void lower_bra(Decoder& d) {
  d.take(Modifier::Uni);
  const std::uint32_t position = d.next_label().position;
  d.function().link_branch(d.kernel().output().ops.size());
  d.emit(Flow::Branch).target = position;
}

void lower_brx(Decoder& d) {
  d.take_one_of({Modifier::Idx});
  d.take(Modifier::Uni);
  const Slot index = d.source(Type::U32);
  std::vector<std::uint32_t> positions;
  for (const std::string_view name : d.next_label().targets) {
    const Label* label = d.function().body().find_label(d.instruction().scope, name);
    if (label == nullptr) {
      d.invalid(fmt::format("there is no label '{}'", name));
    }
    positions.push_back(label->position);
  }
  Op& op = d.emit(Flow::IndexedBranch, {index});
  op.widths[0] = 4;
  op.target = d.function().add_jump_table(std::move(positions));
}

void lower_call(Decoder& d) {
  d.take(Modifier::Uni);
  CallSite call;
  call.frame = d.function().frame();
  call.results = next_call_list(d);
  const Operand& callee = d.next_operand();
  call.parameters = next_call_list(d);
  const bool is_indirect =
      d.function().body().find_symbol(d.instruction().scope, callee.name).has_value();
  const Function* function = is_indirect ? nullptr : d.kernel().module().find_function(callee.name);
  if (is_indirect) {
    d.kernel().expect_indirect_call();
    d.next_operand();  // Skip the prototype. The actual callee is checked at run time.
  } else if (function == nullptr || function->is_kernel) {
    d.invalid(fmt::format("there is no function '{}'", callee.name));
  }
  Op& op = is_indirect || function->is_defined() ? d.emit(Flow::Call, {d.source(callee, Type::U64)})
                                                 : emit_builtin_call(d, callee.name, call);
  std::vector<CallSite>& call_sites = d.kernel().output().call_sites;
  op.widths[0] = 8;
  op.target = static_cast<std::uint32_t>(call_sites.size());
  call_sites.push_back(std::move(call));
}

void lower_ret(Decoder& d) {
  d.take(Modifier::Uni);
  d.emit(d.function().function().is_kernel ? Flow::Exit : Flow::Return);
}

void lower_exit(Decoder& d) { d.emit(Flow::Exit); }
void lower_trap(Decoder& d) { d.emit(run_trap, {}); }

void lower_bar(Decoder& d) {
  if (d.take(Modifier::Cluster)) {
    lower_cluster_barrier(d);
    return;
  }
  if (d.take(Modifier::Warp)) {
    d.take_one_of({Modifier::Sync});
    d.emit(do_nothing, {d.source(Type::B32)}).flow = Flow::Collective;
    return;
  }
  d.take(Modifier::Cta);
  d.take(Modifier::Aligned);
  const BarrierKind kind = take_barrier_kind(d);
  const bool reduces = kind != BarrierKind::Sync && kind != BarrierKind::Arrive;
  const Slot result =
      reduces ? d.destination(kind == BarrierKind::Count ? Type::U32 : Type::Pred) : 0;
  const Slot number = d.source(Type::U32);
  const bool has_count = kind == BarrierKind::Arrive || d.operands_left() > (reduces ? 1U : 0U);
  const Slot threads = has_count ? d.source(Type::U32) : d.constant(Type::U32, 0);
  const Slot vote = reduces ? d.source(Type::Pred) : true_slot;
  d.emit(Flow::Barrier, {number, threads, vote, result}).modes.set_variant(kind);
}

void lower_nanosleep(Decoder& d) {
  d.emit(do_nothing, {d.source(d.take_type({Type::U32}))}).notes = note_polls;
}

/// Launches run one after another, so whatever this one depends on has finished.
void lower_griddepcontrol(Decoder& d) {
  d.take_one_of({Modifier::LaunchDependents, Modifier::Wait});
  d.emit(do_nothing, {});
}

}  // namespace ptxstep::ptx
