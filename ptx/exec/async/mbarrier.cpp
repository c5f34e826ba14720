#include "ptx/exec/async/mbarrier.hpp"

#include <cstdlib>

#include "base/text.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

// Each count is held negated, and rises to zero.
constexpr unsigned expected_count_shift = 1;
constexpr unsigned transaction_count_shift = 21;
constexpr unsigned pending_count_shift = 43;
constexpr unsigned phase_parity_shift = 63;
constexpr std::uint32_t transaction_count_mask = (1U << 21) - 1;

// Two bits that an H100 leaves clear let the CPU catch misuse. One marks an invalidated mbarrier.
// The other tells an mbarrier whose arrivals were all dropped from uninitialised zeros. Together
// they stand for .layout::v1.
constexpr std::uint64_t invalidated_mark = 1;
constexpr std::uint64_t emptied_mark = std::uint64_t{1} << 42;
constexpr std::uint64_t second_layout_mark = invalidated_mark | emptied_mark;

std::uint64_t stored_form(const MbarrierState& state) {
  return state.bits() != 0 ? state.bits() : emptied_mark;
}

std::byte* locate_mbarrier(const Site& site, AccessKind kind, Space space, std::uint64_t address) {
  if (space != Space::Shared && (space != Space::Generic || space_at(address) != Space::Shared)) {
    raise_fault(site, FindingKind::Barrier, "the mbarrier is not in shared memory");
  }
  return locate(site, {kind, space, sizeof(std::uint64_t)}, address);
}

}  // namespace

MbarrierState MbarrierState::from_bits(std::uint64_t bits) {
  const auto negated = [&](unsigned shift) { return static_cast<std::uint32_t>(-(bits >> shift)); };
  return {.expected = negated(expected_count_shift) & largest_count,
          .pending = negated(pending_count_shift) & largest_count,
          .transactions = static_cast<std::int32_t>(negated(transaction_count_shift) << 11) >> 11,
          .parity = (bits >> phase_parity_shift) != 0,
          .has_second_layout = (bits & second_layout_mark) == second_layout_mark};
}

std::uint64_t MbarrierState::bits() const {
  const auto field = [](std::uint32_t count, std::uint32_t mask, unsigned shift) {
    return std::uint64_t{-count & mask} << shift;
  };
  return field(expected, largest_count, expected_count_shift) |
         field(static_cast<std::uint32_t>(transactions), transaction_count_mask,
               transaction_count_shift) |
         field(pending, largest_count, pending_count_shift) |
         field(parity ? 1 : 0, 1, phase_parity_shift) |
         (has_second_layout ? second_layout_mark : 0);
}

void Mbarrier::initialize(const Site& site, Space space, std::uint64_t address, std::uint32_t count,
                          bool has_second_layout) {
  std::byte* host = locate_mbarrier(site, AccessKind::Store, space, address);
  if (count == 0 || count > MbarrierState::largest_count) {
    raise_fault(site, FindingKind::Barrier,
                fmt::format("an mbarrier can expect 1 to {} arrivals, not {}",
                            MbarrierState::largest_count, count));
  }
  write_unaligned(
      host,
      MbarrierState{.expected = count, .pending = count, .has_second_layout = has_second_layout}
          .bits());
}

Mbarrier::Mbarrier(const Site& site, Space space, std::uint64_t address)
    : site_(site), host_(locate_mbarrier(site, AccessKind::Atomic, space, address)) {
  const auto bits = read_unaligned<std::uint64_t>(host_);
  state_ = MbarrierState::from_bits(bits);
  if (stored_form(state_) != bits) {
    raise_fault(site, FindingKind::Barrier,
                "the mbarrier is not initialised, or has been invalidated or overwritten");
  }
}

void Mbarrier::invalidate() {
  write_unaligned(host_, (state_.bits() & ~emptied_mark) | invalidated_mark);
}

void Mbarrier::release() const {
  if (Observer* observer = observer_of(site_.warp)) {
    observer->arrive(site_, host_);
  }
}

void Mbarrier::release_when_done(Asynchrony kind) const {
  if (Observer* observer = observer_of(site_.warp)) {
    observer->signal_when_done(site_, kind, host_);
  }
}

void Mbarrier::drop(std::uint32_t count) {
  if (count > state_.expected) {
    raise_fault(site_, FindingKind::Barrier,
                fmt::format("{} dropped from an mbarrier that expects {}",
                            counted(count, "arrival"), state_.expected));
  }
  state_.expected -= count;
}

void Mbarrier::arrive(std::uint32_t count) {
  if (count > state_.pending) {
    raise_fault(site_, FindingKind::Barrier,
                fmt::format("{} at an mbarrier whose phase awaits {} more",
                            counted(count, "arrival"), state_.pending));
  }
  state_.pending -= count;
  store();
}

void Mbarrier::expect_transactions(std::uint32_t count) { add_transactions(count); }

void Mbarrier::complete_transactions(std::uint32_t count) {
  add_transactions(-std::int64_t{count});
}

bool Mbarrier::test(bool parity) const {
  const bool has_ended = state_.parity != parity;
  if (Observer* observer = observer_of(site_.warp); observer != nullptr && has_ended) {
    observer->wait_for_phase(site_, host_);
  }
  return has_ended;
}

void Mbarrier::add_transactions(std::int64_t count) {
  const std::int64_t total = state_.transactions + count;
  if (std::abs(total) > MbarrierState::largest_count) {
    raise_fault(site_, FindingKind::Barrier,
                fmt::format("an mbarrier's transaction count reaches {}, beyond its limit of {}",
                            total, MbarrierState::largest_count));
  }
  state_.transactions = static_cast<std::int32_t>(total);
  store();
}

void Mbarrier::store() {
  if (state_.pending == 0 && state_.transactions == 0) {
    state_.pending = state_.expected;
    state_.parity = !state_.parity;
    if (Observer* observer = observer_of(site_.warp)) {
      observer->end_phase(host_);
    }
  }
  write_unaligned(host_, stored_form(state_));
}

}  // namespace ptxstep::ptx
