#include "ptx/debug/code_map.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "ptx/debug/inlined_names.hpp"
#include "ptx/exec/lower/origin.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::debug {
namespace {

/// An untyped register is taken to be a signed integer, unless the code uses it as a float.
ptx::Type likely_type(const ptx::RegisterUse& use) {
  const std::uint32_t width = ptx::width_of(use.declared);
  if (ptx::type_class(use.declared) != ptx::TypeClass::Bits) {
    return use.declared;
  }
  if (ptx::is_float(use.used_as) && ptx::width_of(use.used_as) == width) {
    return use.used_as;
  }
  if (width <= 2) {
    return width == 1 ? ptx::Type::S8 : ptx::Type::S16;
  }
  return width == 4 ? ptx::Type::S32 : ptx::Type::S64;
}

/// For each op, the first op of the innermost loop around it, or else zero.
std::vector<std::int64_t> loop_starts(const std::vector<ptx::Op>& ops) {
  std::vector<std::int64_t> starts(ops.size());
  for (std::size_t end = 0; end < ops.size(); ++end) {
    for (std::size_t i = ops[end].target; ops[end].flow == ptx::Flow::Branch && i <= end; ++i) {
      starts[i] = std::max<std::int64_t>(starts[i], ops[end].target);
    }
  }
  return starts;
}

std::vector<std::uint32_t> successors(const ptx::LoweredKernel& kernel, std::uint32_t pc) {
  const ptx::Op& op = kernel.ops[pc];
  std::vector<std::uint32_t> next;
  if (op.flow == ptx::Flow::IndexedBranch) {
    next = kernel.jump_tables[op.target];
  } else if (op.flow == ptx::Flow::Branch) {
    next = {op.target};
  }
  const bool leaves = !next.empty() || op.flow == ptx::Flow::Return || op.flow == ptx::Flow::Exit;
  if (!leaves || op.guard != ptx::true_slot) {
    next.push_back(pc + 1);
  }
  return next;
}

}  // namespace

CodeMap::CodeMap(const ptx::Module& module, const ptx::LoweredKernel& kernel)
    : kernel_(kernel),
      inlined_names_(read_inlined_names(*module.text)),
      instructions_(kernel.uses.size()) {
  std::map<std::uint32_t, const ptx::LoweredFunction*> by_entry;
  for (const auto& [address, function] : kernel.functions) {
    by_entry[function.entry] = &function;
  }
  for (std::size_t i = 0; i < instructions_.size(); ++i) {
    const ptx::InstructionUses& uses = kernel.uses[i];
    instructions_[i] = {.uses = &uses,
                        .function = std::prev(by_entry.upper_bound(uses.first_op))->second,
                        .ptx_line = kernel.origins[i].ptx_line,
                        .is_setup = uses.is(ptx::Opcode::Cvta) ||
                                    (uses.is(ptx::Opcode::Ld) && uses.has(ptx::Space::Parameter))};
  }
  for (const auto& [address, function] : kernel.functions) {
    map_places(module, function);
  }
  map_registers();
}

void CodeMap::map_places(const ptx::Module& module, const ptx::LoweredFunction& function) {
  const ptx::Function& declared = *module.find_function(function.name);
  const ptx::Body body = ptx::parse_body(module, declared);
  const std::vector<ptx::Origin> origins = ptx::users_origins(module, body);
  std::map<std::uint32_t, std::optional<std::uint32_t>> locations;
  for (const ptx::Instruction& instruction : body.instructions) {
    locations[instruction.line] = instruction.location;
  }
  for (MappedInstruction& instruction : instructions_) {
    if (instruction.function != &function) {
      continue;
    }
    for (auto at = locations[instruction.ptx_line]; at; at = body.locations[*at].inlined_at) {
      const ptx::Location& location = body.locations[*at];
      const ptx::Origin& users = origins[*at];
      if (location.line == 0 || users.line != location.line || users.file != location.file ||
          (users.in_toolkit && !declared.is_kernel)) {
        continue;
      }
      SourcePlace place{location.file, location.line, function.name};
      if (location.inlined_at) {
        place.function = inlined_names_[{location.file, location.line}];
      }
      instruction.places.insert(instruction.places.begin(), place);
    }
  }
}

void CodeMap::map_registers() {
  std::set<ptx::Slot> variable_slots;
  for (const auto& [address, function] : kernel_.functions) {
    for (const ptx::TypedSlot& each : function.registers) {
      variable_slots.insert(each.slot);
    }
  }
  std::map<ptx::Slot, std::uint32_t> numbers;
  const auto note = [&](const ptx::RegisterUse& use, std::uint32_t instruction) {
    const auto number = static_cast<std::uint32_t>(registers_.size());
    const auto [entry, is_new] = numbers.try_emplace(use.slot, number);
    if (is_new) {
      registers_.push_back({number, use.name, use.slot, likely_type(use),
                            instructions_[instruction].function, instruction});
    } else if (ptx::is_float(likely_type(use))) {
      registers_[entry->second].type = likely_type(use);
    }
    return entry->second;
  };
  for (std::uint32_t i = 0; i < instructions_.size(); ++i) {
    for (const ptx::RegisterUse& use : instructions_[i].uses->reads) {
      if (variable_slots.contains(use.slot)) {
        note(use, i);
      }
    }
    for (const ptx::RegisterUse& use : instructions_[i].uses->writes) {
      instructions_[i].writes.push_back(note(use, i));
    }
  }
}

bool CodeMap::has_source_lines() const {
  return std::ranges::any_of(instructions_, [](const auto& each) { return !each.places.empty(); });
}

/// Returns the sites of `copy` that a thread can reach without passing another of them in the same
/// loop iteration.
std::vector<BreakSite> CodeMap::beginnings(const std::vector<BreakSite>& copy) const {
  std::map<std::uint32_t, BreakSite> by_op;
  // After a barrier, an access starts an unrolled loop's next iteration. Arithmetic does not: the
  // compiler has only moved it down.
  bool begins_again_after_barrier = false;
  for (const BreakSite& site : copy) {
    const ptx::InstructionUses& uses = *at(site.instruction).uses;
    by_op[uses.first_op] = site;
    begins_again_after_barrier |=
        uses.is(ptx::Category::Load, ptx::Category::Store, ptx::Category::Barrier) ||
        uses.is(ptx::Opcode::Atom);
  }
  constexpr std::int64_t none = -1;
  constexpr std::int64_t unreached = INT64_MAX;
  const std::vector<std::int64_t> loops = loop_starts(kernel_.ops);
  // For each op, the pc of the last site passed on the way there: the minimum over all paths.
  std::vector<std::int64_t> passed(kernel_.ops.size() + 1, unreached);
  std::vector<BreakSite> sites;
  for (std::uint32_t pc = 0; pc < kernel_.ops.size(); ++pc) {
    std::int64_t latest = passed[pc] == unreached ? none : passed[pc];
    if (const auto site = by_op.find(pc); site != by_op.end()) {
      if (latest < loops[pc]) {
        sites.push_back(site->second);
      }
      latest = pc;
    }
    if (kernel_.ops[pc].flow == ptx::Flow::Barrier && begins_again_after_barrier) {
      latest = none;
    }
    for (const std::uint32_t next : successors(kernel_, pc)) {
      passed[next] = std::min(passed[next], latest);
    }
  }
  return sites;
}

std::vector<BreakSite> CodeMap::sites_where(const std::function<bool(const SourcePlace&)>& matches,
                                            bool is_line) const {
  // Each inlined copy is identified by the chain of calls that leads to it.
  std::map<std::vector<SourcePlace>, std::vector<BreakSite>> copies;
  for (std::uint32_t i = 0; i < instructions_.size(); ++i) {
    const std::vector<SourcePlace>& places = instructions_[i].places;
    const auto place = std::ranges::find_if(places, matches);
    if (place != places.end() && (is_line || place != places.begin())) {
      copies[{places.begin(), place}].push_back(
          {i, static_cast<std::size_t>(place - places.begin())});
    }
  }
  std::vector<BreakSite> sites;
  for (auto& [calls, copy] : copies) {
    const auto is_setup = [&](const BreakSite& site) { return at(site.instruction).is_setup; };
    if (!std::ranges::all_of(copy, is_setup)) {
      std::erase_if(copy, is_setup);
    }
    const std::vector<BreakSite> found = is_line ? beginnings(copy) : std::vector{copy.front()};
    sites.insert(sites.end(), found.begin(), found.end());
  }
  std::ranges::sort(sites, {}, &BreakSite::instruction);
  return sites;
}

std::vector<BreakSite> CodeMap::sites_of_line(std::uint64_t file, std::uint32_t line) const {
  std::uint32_t nearest = UINT32_MAX;
  for (const MappedInstruction& instruction : instructions_) {
    for (const SourcePlace& place : instruction.places) {
      nearest = place.file == file && place.line >= line ? std::min(nearest, place.line) : nearest;
    }
  }
  return sites_where(
      [&](const SourcePlace& place) { return place.file == file && place.line == nearest; }, true);
}

std::vector<BreakSite> CodeMap::sites_of_ptx_line(std::uint32_t line) const {
  const auto nearest = std::ranges::min_element(instructions_, {}, [&](const auto& each) {
    return each.ptx_line >= line ? each.ptx_line : UINT32_MAX;
  });
  if (nearest == instructions_.end() || nearest->ptx_line < line) {
    return {};
  }
  return {{static_cast<std::uint32_t>(nearest - instructions_.begin()),
           std::max<std::size_t>(nearest->places.size(), 1) - 1}};
}

std::vector<BreakSite> CodeMap::sites_of_function(std::string_view symbol) const {
  std::vector<BreakSite> sites =
      sites_where([&](const SourcePlace& place) { return place.function == symbol; }, false);
  for (const auto& [address, function] : kernel_.functions) {
    if (const ptx::Op& first = kernel_.ops[function.entry];
        function.name == symbol && first.starts_instruction) {
      sites.push_back({first.origin, 0});
    }
  }
  return sites;
}

std::vector<std::string> CodeMap::function_symbols() const {
  std::set<std::string_view> symbols;
  for (const MappedInstruction& instruction : instructions_) {
    symbols.insert(instruction.function->name);
    for (const SourcePlace& place : instruction.places) {
      symbols.insert(place.function);
    }
  }
  symbols.erase("");
  return {symbols.begin(), symbols.end()};
}

}  // namespace ptxstep::debug
