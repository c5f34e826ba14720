#include "investigate/step/machine_step.hpp"

#include <unordered_map>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/machine/disassembly.hpp"
#include "harness/machine/patched_kernel.hpp"
#include "investigate/step/describe.hpp"
#include "investigate/step/inquiry.hpp"
#include "investigate/step/machine_trace.hpp"
#include "replay/diff/buffer_matching.hpp"

namespace ptxstep {
namespace {

/// One side's stores, with a way from its addresses to the other side's.
class StoringSide {
 public:
  StoringSide(const Side& own, const Side& other)
      : side(own),
        other_(other),
        addresses_(own.launch.buffers),
        matching_(own.launch, other.launch) {}

  const Side& side;
  std::optional<MachineTrace> trace;

  std::optional<DeviceAddress> in_other(std::uint64_t address) const {
    const auto place = addresses_.resolve({address});
    const auto buffer = place ? matching_.in_b(place->buffer) : std::nullopt;
    return buffer && place->offset < other_.launch.buffers[*buffer].size()
               ? std::optional(other_.launch.buffers[*buffer].address + place->offset)
               : std::nullopt;
  }

  /// What the launch left there. Bytes past the buffer count as zeros.
  std::uint64_t output_at(std::uint64_t address, std::size_t size) const {
    std::uint64_t bits = 0;
    if (const auto place = addresses_.resolve({address})) {
      const Blob& contents = side.outcome.contents_after(side.launch, place->buffer);
      BlobReader& reader = readers_.try_emplace(place->buffer, contents).first->second;
      for (std::uint64_t i = 0; i < size && place->offset + i < contents.size(); ++i) {
        bits |= std::uint64_t{reader.value_at<std::uint8_t>(place->offset + i)} << 8 * i;
      }
    }
    return bits;
  }

 private:
  const Side& other_;
  AddressMap addresses_;
  BufferMatching matching_;
  mutable std::map<std::size_t, BlobReader> readers_;
};

/// A store, and what the other side has in its place.
struct DifferingStore {
  TracedStore store;
  std::optional<TracedStore> counterpart;  ///< If not set, the outputs are all that is known.
};

class StoreSearch {
 public:
  /// With `only`, a store counts only if it writes that byte.
  StoreSearch(const StoringSide& own, const StoringSide& other, std::optional<DeviceAddress> only)
      : own_(own), other_(other), only_(only) {}

  /// The first instruction whose store differs, as its lowest thread ran it.
  std::optional<DifferingStore> find() const {
    const Histories ours = histories_of(own_, other_);
    const Histories theirs = other_.trace ? histories_of(other_, own_) : Histories();
    std::unordered_map<std::uint64_t, std::size_t> counts;
    std::optional<DifferingStore> first;
    for (const TracedStore& store : own_.trace->stores) {
      const auto history = ours.find(store.address);
      if (history == ours.end()) {
        continue;
      }
      std::size_t& count = counts[store.address];
      // A narrower store to the same address may cover only bytes that agree.
      if (count == history->second.size() || history->second[count] != &store) {
        continue;
      }
      const std::size_t turn = count++;
      if (only_ && only_->value - store.address >= store.size) {
        continue;
      }
      if (first &&
          (store.pc != first->store.pc || std::tie(store.block, store.thread) >=
                                              std::tie(first->store.block, first->store.thread))) {
        continue;
      }
      const auto paired = theirs.find(own_.in_other(store.address).value().value);
      if (paired != theirs.end() && can_be_paired(history->second, paired->second)) {
        if (const TracedStore& counterpart = *paired->second[turn];
            counterpart.value != store.value) {
          first = {store, counterpart};
        }
      } else if (turn + 1 == history->second.size()) {
        first = {store};
      }
    }
    return first;
  }

 private:
  using History = std::vector<const TracedStore*>;
  using Histories = std::unordered_map<std::uint64_t, History>;

  /// The stores to each address whose outputs differ.
  static Histories histories_of(const StoringSide& side, const StoringSide& other) {
    Histories histories;
    for (const TracedStore& store : side.trace->stores) {
      const auto there = side.in_other(store.address);
      if (there &&
          side.output_at(store.address, store.size) != other.output_at(there->value, store.size)) {
        histories[store.address].push_back(&store);
      }
    }
    return histories;
  }

  /// Whether both sides make the same series of plain stores, which ends in their outputs.
  bool can_be_paired(const History& ours, const History& theirs) const {
    const auto is_alike = [](const TracedStore* a, const TracedStore* b) {
      return a->size == b->size && a->is_atomic == 0 && b->is_atomic == 0;
    };
    const auto ends_in_output = [](const StoringSide& side, const TracedStore& last) {
      return side.output_at(last.address, last.size) == last.value;
    };
    return std::ranges::equal(ours, theirs, is_alike) && ends_in_output(own_, *ours.back()) &&
           ends_in_output(other_, *theirs.back());
  }

  const StoringSide& own_;
  const StoringSide& other_;
  std::optional<DeviceAddress> only_;
};

class MachineStepper {
 public:
  MachineStepper(Side& a, Side& b, LaunchReport& report) : a_(a, b), b_(b, a), report_(report) {
    for (Side* side : {&a, &b}) {
      side->is_repeatable = side->is_repeatable && repeats_itself(*side);
    }
  }

  void run(const Tolerance& tolerance) {
    const auto address = first_differing_address(report_, a_.side, b_.side);
    if (!address) {
      return;
    }
    const std::array<std::optional<DeviceAddress>, 2> addresses{DeviceAddress{*address},
                                                                a_.in_other(*address)};
    trace(a_, addresses[0]);
    trace(b_, addresses[1]);
    if (!a_.trace && !b_.trace) {
      throw TraceError(
          "the code has no PTX; `replay --trace` on a GPU keeps the stores of its machine code");
    }
    for (const bool is_a : {true, false}) {
      const StoringSide& own = is_a ? a_ : b_;
      // With a tolerance, most stores that differ are of no interest.
      const auto only = tolerance.is_exact() ? std::nullopt : addresses[is_a ? 0 : 1];
      if (const auto found =
              own.trace ? StoreSearch(own, is_a ? b_ : a_, only).find() : std::nullopt) {
        report_.add(describe(*found, is_a));
        std::ranges::rotate(report_.findings, report_.findings.end() - 1);
        note_limits(own);
        return;
      }
    }
    report_.notes.emplace_back(
        "no traced store writes an element that differs: it is written through a tensor map or by "
        "a "
        "bulk copy, or by a block that `replay --trace-block` must name");
  }

 private:
  static void trace(StoringSide& storing, std::optional<DeviceAddress> address) {
    const Side& side = storing.side;
    if (side.device && side.info.kind == "gpu") {
      storing.trace =
          trace_stores(side, {}, address ? std::vector{*address} : std::vector<DeviceAddress>());
    } else if (side.outcome.trace && side.outcome.trace->stores) {
      storing.trace = read_machine_trace(*side.outcome.trace, side.launch);
    }
  }

  void note_limits(const StoringSide& own) {
    const std::uint64_t blocks = own.side.launch.shape.grid.volume();
    if (own.trace->blocks.size() < blocks) {
      report_.notes.push_back(fmt::format("the stores of {} of {} were traced",
                                          own.trace->blocks.size(), counted(blocks, "block")));
    }
  }

  bool already_differed(Cause cause) const {
    return std::ranges::count(report_.prior, cause, &PriorDifference::cause) != 0;
  }

  std::pair<DivergenceClass, std::string> cause_of(const TracedStore& store) const {
    if (already_differed(Cause::Inputs) || already_differed(Cause::Parameters)) {
      return {DivergenceClass::Inputs, describe_causes(report_.prior)};
    }
    if (already_differed(Cause::Code)) {
      return {DivergenceClass::Code, "the two sides have different machine code"};
    }
    if (store.is_atomic != 0) {
      return {DivergenceClass::Undetermined,
              "atomics compute this element, and their order is not fixed"};
    }
    if (!a_.side.is_repeatable || !b_.side.is_repeatable) {
      return {DivergenceClass::Undetermined,
              "the results change from run to run, and `replay --check` looks for a race"};
    }
    return {DivergenceClass::Undetermined, "machine code does not show how its value was computed"};
  }

  /// The type of the buffer's elements, as the comparison took it.
  ElementType type_at(std::uint64_t address_in_a) const {
    const auto place = AddressMap(a_.side.launch.buffers).resolve({address_in_a}).value();
    const auto buffer = std::ranges::find(
        report_.buffers, a_.side.launch.buffers[place.buffer].name, &BufferReport::name);
    return buffer != report_.buffers.end() ? component_type(buffer->typed.view.type)
                                           : ElementType::U32;
  }

  static void place(Finding& finding, const Side& side, const TracedStore& store) {
    finding.pc = CodeOffset{store.pc};
    finding.block = position_in(side.launch.shape.grid, store.block);
    finding.thread = position_in(side.launch.shape.block, store.thread);
    if (const auto code = find_machine_code(side.launch, side.info.architecture)) {
      Outcome outcome{.findings = {finding}};
      if (const auto line = code->line_at(store.pc); line.number != 0) {
        outcome.findings[0].file = line.file;
        outcome.findings[0].line = line.number;
      }
      add_disassembly(*code, outcome.findings);
      use_the_users_file_names(outcome);
      finding = std::move(outcome.findings[0]);
    }
  }

  /// A side's row, for the element at `element` that the word at `word` overlaps.
  static SideOfStep row_of(const StoringSide& storing, std::uint64_t element, ElementType type,
                           const std::optional<TracedStore>& store, bool has_own_value) {
    const std::size_t size = size_of(type);
    std::uint64_t bits = storing.output_at(element, size);
    if (has_own_value && size <= store->size) {
      bits = store->value >> 8 * (element - store->address) & ~std::uint64_t{0} >> (64 - 8 * size);
    }
    const std::string instruction =
        store ? fmt::format("{} at offset {:#x}", store->is_atomic != 0 ? "atomic" : "store",
                            store->pc)
              : "(its output)";
    return {storing.side.label,
            {.instruction = instruction,
             .result = format_element(type, std::as_bytes(std::span(&bits, 1)).first(size))},
            fmt::format("{:#0{}x}", bits, 2 + 2 * size)};
  }

  Finding describe(const DifferingStore& found, bool is_in_a) const {
    const StoringSide& own = is_in_a ? a_ : b_;
    const StoringSide& other = is_in_a ? b_ : a_;
    const auto& [store, counterpart] = found;
    const std::uint64_t there = own.in_other(store.address).value().value;
    const std::uint64_t difference =
        counterpart ? store.value ^ counterpart->value
                    : own.output_at(store.address, store.size) ^ other.output_at(there, store.size);
    const std::uint64_t byte = static_cast<std::uint64_t>(std::countr_zero(difference)) / 8;
    const std::uint64_t in_a = (is_in_a ? store.address : there) + byte;
    const ElementType type = type_at(in_a);
    const auto element_at = [&](std::uint64_t word) {
      return align_down(word + byte, size_of(type));
    };

    Finding finding;
    const auto [kind, why] = cause_of(store);
    set_cause(finding, kind, "this is the first store that differs; " + why);
    place(finding, own.side, store);
    finding.sides = {row_of(own, element_at(store.address), type, store, counterpart.has_value()),
                     row_of(other, element_at(there), type, counterpart, counterpart.has_value())};
    if (!is_in_a) {
      std::swap(finding.sides[0], finding.sides[1]);
    }
    name_output(finding, report_, a_.side, in_a);
    return finding;
  }

  StoringSide a_;
  StoringSide b_;
  LaunchReport& report_;
};

}  // namespace

void find_first_differing_store(Side& a, Side& b, const Tolerance& tolerance,
                                LaunchReport& report) {
  // A fault has been located already, and leaves no outputs.
  if (!a.outcome.fault && !b.outcome.fault) {
    MachineStepper(a, b, report).run(tolerance);
  }
}

}  // namespace ptxstep
