#include "check/cpu/ptx_code.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "check/rules/rules.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep::ptx {

namespace {

/// Whether `load` rereads an address that was accessed before `branch`. A thread that skips the
/// barrier keeps such a value in a register, while the others must load it again.
bool loads_again(const LoweredKernel& kernel, const Op& load, std::uint32_t branch) {
  return kernel.uses[load.origin].is(Category::Load) &&
         std::ranges::any_of(std::span(kernel.ops).first(branch), [&](const Op& op) {
           return kernel.uses[op.origin].is(Category::Load, Category::Store) &&
                  op.slots[0] == load.slots[0] && op.offset == load.offset;
         });
}

/// Whether the access takes a value from the code that is jumped over along with the barrier.
bool uses_value_from_skipped_code(const LoweredKernel& kernel, std::uint32_t barrier,
                                  std::uint32_t access) {
  std::uint32_t begin = barrier;
  std::uint32_t end = barrier;
  for (std::uint32_t i = 0; i < barrier; ++i) {
    if (const Op& op = kernel.ops[i];
        op.flow == Flow::Branch && op.target > barrier && op.target <= access) {
      begin = std::min(begin, i);
      end = std::max(end, op.target);
    }
  }
  std::set<Slot> needed;
  const auto is_needed = [&](const RegisterUse& use) { return needed.contains(use.slot); };
  for (std::uint32_t i = access; i > begin; --i) {
    const InstructionUses& uses = kernel.uses[kernel.ops[i].origin];
    if (i != access && std::ranges::none_of(uses.writes, is_needed)) {
      continue;
    }
    if (i < end && !loads_again(kernel, kernel.ops[i], begin)) {
      return true;
    }
    for (const RegisterUse& use : uses.reads) {
      needed.insert(use.slot);
    }
  }
  return false;
}

/// Follows the text, since the branches on the way only pick the threads that arrive.
bool reaches_arrival_unused(const LoweredKernel& kernel, std::uint32_t load) {
  const std::vector<RegisterUse>& loaded = kernel.uses[load].writes;
  const auto is_loaded = [&](const RegisterUse& use) {
    return std::ranges::count(loaded, use.slot, &RegisterUse::slot) != 0;
  };
  for (const InstructionUses& uses : std::span(kernel.uses).subspan(load + 1)) {
    const bool waits = uses.is(Category::Fence, Category::Return, Category::Call) ||
                       (uses.is(Category::Barrier) && !uses.has(Modifier::Warp));
    if (loaded.empty() || waits || std::ranges::any_of(uses.reads, is_loaded)) {
      return false;
    }
    if (uses.is(Category::Mbarrier) && uses.has(Modifier::Arrive)) {
      return true;
    }
  }
  return false;
}

/// Whether the access is in a loop that keeps its address, and that its result can end.
bool is_in_spin_loop(const LoweredKernel& kernel, Pc access) {
  const auto rest = std::span(kernel.ops).subspan(access);
  const auto back = std::ranges::find_if(
      rest, [&](const Op& op) { return op.flow == Flow::Branch && op.target <= access; });
  if (back == rest.end()) {
    return false;
  }
  const std::uint32_t own = kernel.ops[access].origin;
  const auto is_address = [&](const RegisterUse& use) {
    return use.slot == kernel.ops[access].slots[0];
  };
  std::set<Slot> results;
  const auto is_result = [&](const RegisterUse& use) { return results.contains(use.slot); };
  bool decides = false;
  for (std::uint32_t i = kernel.ops[back->target].origin; i <= back->origin; ++i) {
    const InstructionUses& uses = kernel.uses[i];
    if (i > own && std::ranges::any_of(uses.writes, is_address)) {
      return false;
    }
    decides = decides || (uses.is(Category::Branch) && uses.guard && is_result(*uses.guard));
    if (i == own || std::ranges::any_of(uses.reads, is_result)) {
      std::ranges::transform(uses.writes, std::inserter(results, results.end()),
                             &RegisterUse::slot);
    }
  }
  return decides;
}

}  // namespace

CodeLocation PtxCode::location_of(Pc pc) const {
  const Origin& origin = kernel_.origins[kernel_.ops[pc].origin];
  const auto file = kernel_.source_files.find(origin.file);
  return {origin.ptx_line, file != kernel_.source_files.end() ? file->second : std::string_view(),
          origin.line};
}

std::uint64_t PtxCode::place_number(Pc pc) const {
  const std::uint32_t instruction = kernel_.ops[pc].origin;
  const Origin& origin = kernel_.origins[instruction];
  return origin.line != 0 ? (origin.file + 1) << 32 | origin.line : instruction;
}

std::string PtxCode::opcode_at(Pc pc) const { return kernel_.uses[kernel_.ops[pc].origin].form; }

Pc PtxCode::end_of_kernel() const {
  Pc end = no_pc;
  for (const auto& [address, function] : kernel_.functions) {
    end = function.entry != 0 ? std::min(end, function.entry) : end;
  }
  return end;
}

bool PtxCode::may_be_merged_tail(Pc barrier, Pc /*previous*/, Pc access) const {
  const auto [found, is_new] = merged_tails_.try_emplace({barrier, access});
  if (is_new) {
    // A merged store takes a different value from each path.
    found->second = uses_value_from_skipped_code(kernel_, barrier, access);
  }
  return found->second;
}

bool PtxCode::observes_other_threads() const {
  std::set<Slot> observed;
  for (const InstructionUses& uses : kernel_.uses) {
    if (uses.is(Category::Mbarrier) ||
        (uses.is(Category::Barrier) && uses.has(Modifier::Cluster))) {
      return true;
    }
    if (uses.is_strong()) {
      std::ranges::transform(uses.writes, std::inserter(observed, observed.end()),
                             &RegisterUse::slot);
    }
  }
  const auto is_observed = [&](const RegisterUse& use) { return observed.contains(use.slot); };
  return !observed.empty() && std::ranges::any_of(kernel_.uses, [&](const InstructionUses& uses) {
    return std::ranges::any_of(uses.reads, is_observed);
  });
}

bool PtxCode::has_async_proxy_stores() const {
  return std::ranges::any_of(kernel_.uses, [](const InstructionUses& uses) {
    return uses.proxy == Proxy::Async && uses.has(Modifier::MbarrierCompleteTx);
  });
}

bool PtxCode::is_in_flight_at_arrival(Pc load) const {
  const auto [found, is_new] = loads_in_flight_.try_emplace(load);
  if (is_new) {
    found->second = reaches_arrival_unused(kernel_, kernel_.ops[load].origin);
  }
  return found->second;
}

bool PtxCode::follows_fence(Pc store) const {
  return is_plain_store_after_fence(kernel_, kernel_.ops[store].origin);
}

bool PtxCode::is_spin_wait(Pc access) const {
  const auto [found, is_new] = spin_waits_.try_emplace(access);
  // A compiler may copy the first turn of the loop ahead of it.
  const Op& own = kernel_.ops[access];
  for (Pc pc = access; is_new && !found->second && pc < kernel_.ops.size(); ++pc) {
    const Op& op = kernel_.ops[pc];
    found->second = op.handler == own.handler && op.slots[0] == own.slots[0] &&
                    op.offset == own.offset && is_in_spin_loop(kernel_, pc);
  }
  return found->second;
}

std::vector<Extent> PtxCode::shared_variables() const {
  std::map<std::string, const VariableUse*> by_name;
  for (const InstructionUses& uses : kernel_.uses) {
    if (uses.variable && uses.variable->space == Space::Shared) {
      by_name.emplace(uses.variable->name, &*uses.variable);
    }
  }
  std::vector<Extent> extents;
  extents.reserve(by_name.size());
  for (const auto& [name, variable] : by_name) {
    const auto base = load<std::uint64_t>(kernel_.registers, variable->base);
    extents.push_back(
        {plain_variable_name(name), Space::Shared, base + variable->offset, variable->size});
  }
  return extents;
}

std::optional<std::string> PtxCode::awaited_value(Pc poll, RegisterFile registers,
                                                  unsigned lane) const {
  const std::uint32_t instruction = kernel_.ops[poll].origin;
  const std::vector<RegisterUse>& loaded = kernel_.uses[instruction].writes;
  const std::size_t end = std::min<std::size_t>(instruction + 4, kernel_.uses.size());
  for (std::size_t i = instruction + 1; i < end && !loaded.empty(); ++i) {
    const InstructionUses& uses = kernel_.uses[i];
    if (!uses.is(Opcode::Setp) ||
        std::ranges::count(uses.reads, loaded[0].slot, &RegisterUse::slot) == 0) {
      continue;
    }
    // The comparison may be the condition either for looping again or for leaving the loop.
    const Type type = uses.reads[0].used_as;
    const Op& test = kernel_.ops[uses.first_op];
    const Slot other = test.slots[1] == loaded[0].slot ? test.slots[2] : test.slots[1];
    const std::uint64_t bound = registers.get_bits(other, lane, lane_width(type));
    const std::string text = format_bits(bound, type);
    if (bound == registers.get_bits(loaded[0].slot, lane, lane_width(type))) {
      return "anything but " + text;
    }
    const bool is_reached = uses.has(Modifier::Eq) || uses.has(Modifier::Ne) ||
                            uses.has(Modifier::Lt) || uses.has(Modifier::Ge);
    return is_reached ? text : "a value past " + text;
  }
  return std::nullopt;
}

}  // namespace ptxstep::ptx
