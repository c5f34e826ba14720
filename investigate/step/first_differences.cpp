#include "investigate/step/first_differences.hpp"

#include <algorithm>
#include <unordered_set>

#include "investigate/step/describe.hpp"

namespace ptxstep {
namespace {

std::uint64_t stirred(std::uint64_t x, std::uint64_t y) {
  std::uint64_t z = (x + 1) * 0x9E3779B97F4A7C15 ^ y;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

/// Special result indices, for the address of an access and the direction of a branch.
constexpr std::uint16_t address_part = 0xFFFF;
constexpr std::uint16_t path_part = 0xFFFE;

bool is_conditional_jump(const ptx::TraceSite& site) {
  return site.uses->guard && site.is(ptx::Opcode::Bra, ptx::Opcode::Ret, ptx::Opcode::Exit);
}

bool is_any_write(const ptx::TraceSite& site) {
  return site.role == ptx::Role::Store || site.role == ptx::Role::Atomic ||
         site.role == ptx::Role::UntracedStore;
}

/// For each visit to each site, a hash of each result over the threads of a block.
class BlockSignatures {
 public:
  BlockSignatures(const Pairing& sides, const Timeline& side, ThreadRange block)
      : sides_(sides), side_(side) {
    for (std::uint64_t thread = block.first; thread < block.end(); ++thread) {
      for (EventRef at{thread, 0}; at.index < side.history(thread).size(); ++at.index) {
        add(at);
      }
    }
    for (const auto& [key, signature] : signatures_) {
      known_.insert(signature.value());
      paths += signature.is_path ? signature.value() : 0;
    }
  }

  std::uint64_t key_of(ValueRef value) const {
    const ptx::Event& event = side_.event(value.event);
    return stirred(std::uint64_t{event.site} << 16 | value.index, event.occurrence);
  }

  bool is_shared_with(BlockSignatures& other, ValueRef value) {
    const auto found = signatures_.find(key_of(value));
    return found == signatures_.end() || other.known_.contains(found->second.value());
  }

  std::uint64_t paths = 0;  ///< Equal for two builds whose threads take the same branches.

 private:
  /// A compiler may invert a test, so a predicate and its negation get the same signature.
  struct Signature {
    std::uint64_t plain = 0;
    std::uint64_t negated = 0;
    bool is_path = false;

    std::uint64_t value() const { return std::min(plain, negated); }
  };

  std::uint64_t comparable(std::uint64_t bits) const {
    return &side_ == &sides_.a && !sides_.has_same_addresses() ? sides_.address_in_b(bits) : bits;
  }

  Signature& add(ValueRef value, std::uint64_t plain, std::uint64_t negated) {
    Signature& signature = signatures_[key_of(value)];
    signature.plain += stirred(value.event.thread, plain);
    signature.negated += stirred(value.event.thread, negated);
    return signature;
  }

  void add(EventRef at) {
    const ptx::TraceSite& site = side_.site(at);
    const ptx::Event& event = side_.event(at);
    if (is_conditional_jump(site)) {
      add({at, path_part}, event.is_executed ? 1 : 0, event.is_executed ? 0 : 1).is_path = true;
    }
    if (!event.is_executed) {
      return;
    }
    // One bit identifies a test poorly, so its signature also includes its operands.
    std::uint64_t operands = 0;
    if (site.is(ptx::Opcode::Setp) || is_any_write(site)) {
      for (const ptx::TracedValue& input : side_.inputs(at).subspan(
               site.role == ptx::Role::UntracedStore || site.is(ptx::Opcode::Setp)
                   ? 0
                   : site.first_stored())) {
        operands += stirred(0, comparable(input.bits));
      }
    }
    if (ptx::records_address(site)) {
      add({at, address_part}, comparable(event.address), comparable(event.address));
    }
    if (is_any_write(site)) {
      const std::uint64_t written = stirred(comparable(event.address), operands);
      for (std::size_t i = 0; i < std::max<std::size_t>(site.value_count(), 1); ++i) {
        add({at, static_cast<std::uint16_t>(i)}, written, written);
      }
      return;
    }
    for (const ptx::TracedValue& result : side_.results(at)) {
      const std::uint64_t bits = comparable(result.bits);
      const bool is_truth = site.type_of_value(result.index) == ptx::Type::Pred;
      add({at, result.index}, bits + operands, (is_truth ? bits ^ 1 : bits) + operands);
    }
  }

  const Pairing& sides_;
  const Timeline& side_;
  std::unordered_map<std::uint64_t, Signature> signatures_;
  std::unordered_set<std::uint64_t> known_;
};

/// Goes back through the steps of one build that the other lacks.
class UniqueStepSearch {
 public:
  UniqueStepSearch(Timeline& side, ThreadRange block, BlockSignatures& own, BlockSignatures& other)
      : side_(side), block_(block), own_(own), other_(other) {}

  UniqueSteps run(bool from_branches) {
    for_each_event([&](EventRef at) {
      const ptx::TraceSite& site = side_.site(at);
      if (from_branches && is_conditional_jump(site)) {
        follow(at.thread, side_.history(at.thread).guard(at.index));
      } else if (!from_branches && ptx::records_address(site) && is_any_write(site) &&
                 side_.event(at).space == ptx::RecordedSpace::Global) {
        follow({at});
      }
    });
    return finish();
  }

  /// Searches back from the address of the thread's last access.
  UniqueSteps run_from_fault(std::uint64_t thread) {
    for (EventRef at{thread, side_.history(thread).size()}; at.index-- > 0;) {
      if (ptx::records_address(side_.site(at)) && side_.event(at).is_executed) {
        follow({at, address_part});
        break;
      }
    }
    return finish();
  }

 private:
  UniqueSteps finish() {
    while (!pending_.empty()) {
      const ValueRef value = pending_.back();
      pending_.pop_back();
      visit(value);
    }
    for (const auto& [site, value] : first_) {
      steps_.first.push_back(value.index != address_part ? value : ValueRef{value.event});
    }
    std::ranges::sort(steps_.first, {}, [&](ValueRef value) { return time_of(value); });
    return std::move(steps_);
  }

  template <typename Visit>
  void for_each_event(const Visit& visit) const {
    for (std::uint64_t thread = block_.first; thread < block_.end(); ++thread) {
      for (EventRef at{thread, 0}; at.index < side_.history(thread).size(); ++at.index) {
        visit(at);
      }
    }
  }

  std::tuple<std::uint32_t, std::uint32_t, std::uint64_t> time_of(ValueRef value) const {
    return {side_.event(value.event).epoch, value.event.index, value.event.thread};
  }

  /// Queues the value for a visit. Returns false if the other build computes it too, or if it comes
  /// from outside the block.
  bool follow(ValueRef value) {
    if (value.event.thread - block_.first >= block_.count || own_.is_shared_with(other_, value)) {
      return false;
    }
    if (visited_.insert(own_.key_of(value)).second) {
      pending_.push_back(value);
    }
    return true;
  }

  bool follow(std::uint64_t thread, const ptx::TracedValue& input) {
    return input.producer != ptx::no_event && follow({{thread, input.producer}, input.index});
  }

  bool follow_operands(ValueRef value) {
    const EventRef at = value.event;
    const ptx::TraceSite& site = side_.site(at);
    bool inherits = site.uses->guard && follow(at.thread, side_.history(at.thread).guard(at.index));
    if (!side_.event(at).is_executed) {
      return inherits;
    }
    // Builds compute the same address in different ways, so an equal address is not followed.
    const bool has_same_address =
        ptx::records_address(site) && own_.is_shared_with(other_, {at, address_part});
    for (const ptx::TracedValue& input :
         side_.inputs(at).subspan(has_same_address ? site.first_stored() : 0)) {
      inherits |= follow(at.thread, input);
    }
    if (site.role == ptx::Role::Load && (has_same_address || site.passes_argument())) {
      const Provenances from = side_.provenance_of_load(value);
      for (const ValueRef& write : from.atomics.empty() ? from.stores : from.atomics) {
        inherits |= follow(write);
      }
      inherits |= from.has_unstored_bytes && side_.event(at).space == ptx::RecordedSpace::Shared &&
                  follow_shared_writes(side_.event(at).epoch);
    }
    return inherits;
  }

  /// The address is not known, so any earlier write to shared memory may be the one that was read.
  bool follow_shared_writes(std::uint32_t epoch) {
    if (!shared_writes_) {
      shared_writes_.emplace();
      std::set<std::pair<std::uint32_t, std::uint32_t>> listed;
      for_each_event([&](EventRef at) {
        const ptx::Event& event = side_.event(at);
        if (is_any_write(side_.site(at)) &&
            (event.space == ptx::RecordedSpace::Shared || !side_.site(at).accesses_memory()) &&
            !own_.is_shared_with(other_, {at}) && listed.emplace(event.site, event.epoch).second) {
          shared_writes_->emplace(event.epoch, at);
        }
      });
      first_unique_epoch_ = shared_writes_->empty() ? UINT32_MAX : shared_writes_->begin()->first;
    }
    while (!shared_writes_->empty() && shared_writes_->begin()->first <= epoch) {
      follow({shared_writes_->extract(shared_writes_->begin()).mapped()});
    }
    return first_unique_epoch_ <= epoch;
  }

  void visit(ValueRef value) {
    const ptx::Event& event = side_.event(value.event);
    const ptx::TraceSite& site = side_.site(value.event);
    bool inherits = site.role == ptx::Role::UntracedLoad && follow_shared_writes(event.epoch);
    for (std::uint64_t thread = block_.first; thread < block_.end(); ++thread) {
      if (const auto same = side_.find(thread, event)) {
        inherits |= follow_operands({*same, value.index});
      }
    }
    if (!steps_.all.contains(&site)) {
      steps_.all[&site] = origin_to_blame(side_, value.event);
    }
    if (!inherits) {
      ValueRef& first = first_.try_emplace(&site, value).first->second;
      first = time_of(value) < time_of(first) ? value : first;
    }
  }

  Timeline& side_;
  ThreadRange block_;
  BlockSignatures& own_;
  BlockSignatures& other_;
  std::unordered_set<std::uint64_t> visited_;
  std::vector<ValueRef> pending_;
  std::optional<std::multimap<std::uint32_t, EventRef>> shared_writes_;  // Yet to be followed.
  std::uint32_t first_unique_epoch_ = UINT32_MAX;
  std::map<const ptx::TraceSite*, ValueRef> first_;
  UniqueSteps steps_;
};

/// The size is limited because every step of every thread adds to a signature held in memory.
bool is_too_long_to_compare(const Timeline& side, ThreadRange block) {
  constexpr std::uint64_t max_of_thread = 100'000;
  constexpr std::uint64_t max_of_block = 2'000'000;
  std::uint64_t steps = 0;
  for (std::uint64_t thread = block.first; thread < block.end(); ++thread) {
    const ptx::History& history = side.history(thread);
    steps += history.size();
    if (history.size() > max_of_thread || steps > max_of_block ||
        (!history.is_whole() && !side.side().outcome.fault)) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<FirstDifferences> find_first_differences(Pairing& sides, std::uint64_t thread) {
  sides.trace_around(thread);
  const bool a_faults = sides.a.side().outcome.fault.has_value();
  const bool b_faults = sides.b.side().outcome.fault.has_value();
  // A fault stops the other threads wherever they are.
  const ThreadRange block =
      a_faults || b_faults ? ThreadRange{thread, 1} : sides.a.block_of(thread);
  if (is_too_long_to_compare(sides.a, block) || is_too_long_to_compare(sides.b, block)) {
    return std::nullopt;
  }
  BlockSignatures of_a(sides, sides.a, block);
  BlockSignatures of_b(sides, sides.b, block);
  if (a_faults) {
    return FirstDifferences{
        .a = UniqueStepSearch(sides.a, block, of_a, of_b).run_from_fault(thread)};
  }
  if (b_faults) {
    return FirstDifferences{
        .b = UniqueStepSearch(sides.b, block, of_b, of_a).run_from_fault(thread)};
  }
  const auto search = [&](bool from_branches) {
    return FirstDifferences{UniqueStepSearch(sides.a, block, of_a, of_b).run(from_branches),
                            UniqueStepSearch(sides.b, block, of_b, of_a).run(from_branches),
                            from_branches};
  };
  FirstDifferences found = search(false);
  // A step that only one side reaches looks new, though it is the branch before it that changed.
  if (of_a.paths != of_b.paths) {
    FirstDifferences of_branches = search(true);
    if (!of_branches.a.first.empty() || !of_branches.b.first.empty()) {
      of_branches.a.all.merge(found.a.all);
      of_branches.b.all.merge(found.b.all);
      return of_branches;
    }
  }
  return found;
}

FirstDifferences assume_first_differences(const Pairing& sides,
                                          const std::optional<Divergence>& divergence) {
  const auto steps_of = [](const Timeline& side, const std::optional<ValueRef>& first) {
    UniqueSteps steps{.first = first ? std::vector{*first} : std::vector<ValueRef>{}};
    for (const ptx::TraceSite& site : side.kernel().sites()) {
      steps.all[&site] = site.origin;
    }
    return steps;
  };
  return {steps_of(sides.a, divergence ? divergence->a : std::nullopt),
          steps_of(sides.b, divergence ? divergence->b : std::nullopt)};
}

}  // namespace ptxstep
