// The mbarrier instructions. Each op has the barrier's address in its first slot.

#include "ptx/exec/async/mbarrier.hpp"
#include "ptx/exec/instructions/asynchronous_operands.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"

namespace ptxstep::ptx {
namespace {

enum class MbarrierArrival : std::uint8_t { Plain, ExpectTransactions, NoComplete };

std::uint64_t mbarrier_address(const Site& site) {
  return site.warp.get_bits(site.op.slots[0], site.lane, site.op.widths[0]) + site.op.offset;
}

Mbarrier mbarrier_of(const Site& site) {
  return {site, site.op.modes.space, mbarrier_address(site)};
}

void run_mbarrier_init(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    Mbarrier::initialize(site, op.modes.space, mbarrier_address(site),
                         warp.get<std::uint32_t>(op.slots[1], lane), op.target != 0);
  }
}

/// Slots: address, result. `target` is the layout's number.
void run_mbarrier_check_layout(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const bool is_second = mbarrier_of({op, warp, lane}).state().has_second_layout;
    warp.set_predicate(op.slots[1], 1U << lane, is_second == (op.target != 0) ? all_lanes : 0);
  }
}

void run_mbarrier_inval(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    mbarrier_of({op, warp, lane}).invalidate();
  }
}

template <void (Mbarrier::*Change)(std::uint32_t)>
void run_mbarrier_transactions(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    (mbarrier_of({op, warp, lane}).*Change)(warp.get<std::uint32_t>(op.slots[1], lane));
  }
}

/// Slots: address, the state beforehand, a count of arrivals or of transactions.
template <bool Drops>
void run_mbarrier_arrive(const Op& op, Warp& warp, LaneMask lanes) {
  const auto form = op.modes.variant_as<MbarrierArrival>();
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    Mbarrier barrier = mbarrier_of(site);
    const MbarrierState before = barrier.state();
    auto count = warp.get<std::uint32_t>(op.slots[2], lane);
    if (form == MbarrierArrival::ExpectTransactions) {
      barrier.expect_transactions(count);
      count = 1;
    }
    if constexpr (Drops) {
      barrier.drop(count);
    }
    barrier.release();
    barrier.arrive(count);
    if (form == MbarrierArrival::NoComplete && barrier.state().parity != before.parity) {
      raise_fault(site, FindingKind::Barrier, "a .noComplete arrival ends the mbarrier's phase");
    }
    warp.set(op.slots[1], lane, before.bits());
  }
}

/// Slots: address, result, and a parity or the state that an arrival returned.
template <bool ByParity>
void run_mbarrier_test(const Op& op, Warp& warp, LaneMask lanes) {
  LaneMask ended = 0;
  for (const unsigned lane : Lanes(lanes)) {
    const bool parity =
        ByParity ? (warp.get<std::uint32_t>(op.slots[2], lane) & 1U) != 0
                 : MbarrierState::from_bits(warp.get<std::uint64_t>(op.slots[2], lane)).parity;
    ended |= mbarrier_of({op, warp, lane}).test(parity) ? 1U << lane : 0;
  }
  warp.set_predicate(op.slots[1], lanes, ended);
  if (ended != lanes) {
    warp.loops_left = 1;  // Testing again is useless until some other thread has run.
  }
}

std::uint64_t mbarrier_pending_count(const Sources& in, const Modes& /*modes*/) {
  return MbarrierState::from_bits(in.a).pending;
}

/// The CPU's copies are already complete. Without .noinc, the arrival and the increment of the
/// pending count cancel out, so `target` is zero.
void run_mbarrier_arrive_after_copies(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    Mbarrier barrier = mbarrier_of({op, warp, lane});
    barrier.release_when_done(Asynchrony::Copy);
    barrier.arrive(op.target);
  }
}

void lower_mbarrier_arrive(Decoder& d, Space space, Handler handler) {
  d.take_any({Modifier::Release, Modifier::Relaxed});
  d.take_any({Modifier::Cta, Modifier::Cluster});
  auto form = MbarrierArrival::Plain;
  if (d.take(Modifier::ExpectTx)) {
    form = MbarrierArrival::ExpectTransactions;
  } else if (d.take(Modifier::NoComplete)) {
    form = MbarrierArrival::NoComplete;
  }
  const Slot state = d.destination(Type::B64);
  const Address address = next_address(d, space);
  const bool has_count = form != MbarrierArrival::Plain || d.operands_left() != 0;
  const Slot count = has_count ? d.source(Type::U32) : d.constant(Type::U32, 1);
  emit_access(d, handler, address, {state, count}, {}).modes.set_variant(form);
}

void lower_mbarrier_test(Decoder& d, Space space, bool may_have_time_limit) {
  d.take_any({Modifier::Acquire, Modifier::Relaxed});
  d.take_any({Modifier::Cta, Modifier::Cluster});
  const bool by_parity = d.take(Modifier::Parity);
  // Only transfers between GPUs leave reports, so the two kinds of phase end together.
  d.take_any({Modifier::PhasePrimary, Modifier::PhaseConditional});
  const auto [has_ended, has_report] = d.next_pair();
  const Slot result = d.destination(has_ended, Type::Pred);
  if (has_report.kind != Operand::Kind::Sink) {
    d.emit(move_handler(Type::Pred), {d.destination(has_report, Type::Pred), false_slot});
  }
  if (d.operands_left() > 2 && d.instruction().operands[1].kind != Operand::Kind::Address) {
    d.emit(move_handler(Type::B32),
           {d.destination(d.next_operand(), Type::B8, Fit::OrWider), d.constant(Type::B32, 0)});
  }
  const Address address = next_address(d, space);
  const Slot phase = d.source(by_parity ? Type::U32 : Type::B64);
  if (may_have_time_limit && d.operands_left() != 0) {
    d.source(Type::U32);
  }
  const Handler handler = by_parity ? run_mbarrier_test<true> : run_mbarrier_test<false>;
  emit_access(d, handler, address, {result, phase}, {}).notes = note_polls;
}

Op& lower_mbarrier_with_count(Decoder& d, Space space, Handler handler) {
  const Address address = next_address(d, space);
  return emit_access(d, handler, address, {d.source(Type::U32)}, {});
}

void lower_mbarrier_transactions(Decoder& d, Space space, Handler handler) {
  d.take(Modifier::Relaxed);
  d.take_any({Modifier::Cta, Modifier::Cluster});
  lower_mbarrier_with_count(d, space, handler);
}

}  // namespace

void lower_mbarrier(Decoder& d) {
  d.take_type({Type::B64});
  if (d.take(Modifier::PendingCount)) {
    d.emit_with_operands(mbarrier_pending_count, {Type::U32, Type::B64}, {});
    return;
  }
  const Space space = take_shared_or_generic(d);
  const auto take_layout = [&] {
    return static_cast<std::uint32_t>(
        d.take_any({Modifier::LayoutV0, Modifier::LayoutV1}).value_or(0));
  };
  if (d.take(Modifier::Init)) {
    const std::uint32_t layout = take_layout();
    lower_mbarrier_with_count(d, space, run_mbarrier_init).target = layout;
  } else if (d.take(Modifier::CheckLayout)) {
    const std::uint32_t layout = take_layout();
    const Slot result = d.destination(Type::Pred);
    emit_access(d, run_mbarrier_check_layout, next_address(d, space), {result}, {}).target = layout;
  } else if (d.take(Modifier::Inval)) {
    emit_access(d, run_mbarrier_inval, next_address(d, space), {}, {});
  } else if (d.take(Modifier::Arrive)) {
    lower_mbarrier_arrive(d, space, run_mbarrier_arrive<false>);
  } else if (d.take(Modifier::ArriveDrop)) {
    lower_mbarrier_arrive(d, space, run_mbarrier_arrive<true>);
  } else if (d.take(Modifier::ExpectTx)) {
    lower_mbarrier_transactions(d, space,
                                run_mbarrier_transactions<&Mbarrier::expect_transactions>);
  } else if (d.take(Modifier::CompleteTx)) {
    lower_mbarrier_transactions(d, space,
                                run_mbarrier_transactions<&Mbarrier::complete_transactions>);
  } else {
    lower_mbarrier_test(d, space, d.take_one_of({Modifier::TestWait, Modifier::TryWait}) == 1);
  }
}

void lower_cp_async_mbarrier(Decoder& d) {
  d.take_one_of({Modifier::Arrive});
  d.take_type({Type::B64});
  const Space space = take_shared_or_generic(d);
  const std::uint32_t arrivals = d.take(Modifier::Noinc) ? 1 : 0;
  emit_access(d, run_mbarrier_arrive_after_copies, next_address(d, space), {}, {}).target =
      arrivals;
}

}  // namespace ptxstep::ptx
