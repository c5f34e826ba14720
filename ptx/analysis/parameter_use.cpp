#include "ptx/analysis/parameter_use.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "ptx/analysis/type_evidence.hpp"
#include "ptx/analysis/value_graph.hpp"

namespace ptxstep::ptx {
namespace {

/// Counts of the evidence for each type.
class TypeVotes {
 public:
  void add(ElementType type, bool is_weak) { ++(is_weak ? weak_ : strong_)[type]; }

  void add(const TypeVotes& other) {
    for (const auto& [type, count] : other.strong_) {
      strong_[type] += count;
    }
    for (const auto& [type, count] : other.weak_) {
      weak_[type] += count;
    }
  }

  /// Returns the likeliest type of data loaded or stored as `moved`, if there is any evidence.
  /// Floats win, since code takes floats apart with integer instructions and seldom the reverse.
  std::optional<ElementType> verdict(Type moved) const {
    const std::size_t width = width_of(moved);
    std::optional<ElementType> best;
    for (const auto& [type, count] : strong_) {
      if (!is_integer(type) && size_of(type) <= width && (!best || count > strong_.at(*best))) {
        best = type;
      }
    }
    if (best || (strong_.empty() && weak_.empty())) {
      return best;
    }
    // Compilers load an int as .u32, but a narrower integer with its own sign.
    const bool is_unsigned =
        has_strong(ElementClass::Unsigned) ||
        (width <= 2 && !is_signed(moved) && !has(weak_, ElementClass::Signed, width));
    if (is_signed(moved) || has_strong(ElementClass::Signed) || !is_unsigned) {
      return signed_integer_of(width);
    }
    return unsigned_integer_of(width);
  }

 private:
  using Counts = std::map<ElementType, std::uint64_t>;

  bool has_strong(ElementClass wanted) const { return has(strong_, wanted, 8); }

  static bool has(const Counts& counts, ElementClass wanted, std::size_t widest) {
    return std::ranges::any_of(counts, [&](const auto& entry) {
      return class_of(entry.first) == wanted && size_of(entry.first) <= widest;
    });
  }

  Counts strong_;
  Counts weak_;
};

/// Groups the values that hold the same data, and gathers the evidence for each group.
class ValueTypes {
 public:
  explicit ValueTypes(const ValueGraph& graph) : parents_(graph.value_count) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const auto* flows : {&graph.copies, &graph.aliases}) {
      for (const auto& [from, to] : *flows) {
        parents_[root_of(from)] = root_of(to);
      }
    }
    std::map<std::pair<ValueId, std::size_t>, ValueId> first_at_place;
    for (const auto& [part, whole, index] : graph.parts) {
      const ValueId first = first_at_place.try_emplace({root_of(whole), index}, part).first->second;
      parents_[root_of(part)] = root_of(first);
    }
    for (const ValueGraph::Use& use : graph.uses) {
      votes_[root_of(use.value)].add(use.type, use.is_weak);
    }
    // A packed value, such as a pair of halves, and its parts each count the other's evidence.
    auto own_votes = votes_;
    for (const auto& [part, whole, index] : graph.parts) {
      votes_[root_of(whole)].add(own_votes[root_of(part)]);
      votes_[root_of(part)].add(own_votes[root_of(whole)]);
    }
  }

  std::optional<ElementType> type_of(const std::vector<ValueId>& values, Type moved) {
    TypeVotes all;
    for (const ValueId value : values) {
      all.add(votes_[root_of(value)]);
    }
    return is_float(moved) ? element_type_of(moved) : all.verdict(moved);
  }

 private:
  ValueId root_of(ValueId value) {
    while (parents_[value] != value) {
      value = parents_[value] = parents_[parents_[value]];
    }
    return value;
  }

  std::vector<ValueId> parents_;
  std::map<ValueId, TypeVotes> votes_;
};

using Successors = std::vector<std::vector<ValueId>>;

std::set<ValueId> reachable_from(const std::vector<ValueId>& starts, const Successors& successors) {
  std::set<ValueId> reached(starts.begin(), starts.end());
  std::vector<ValueId> waiting(reached.begin(), reached.end());
  while (!waiting.empty()) {
    const ValueId value = waiting.back();
    waiting.pop_back();
    for (const ValueId next : successors[value]) {
      if (reached.insert(next).second) {
        waiting.push_back(next);
      }
    }
  }
  return reached;
}

/// Follows pointers from where they enter a kernel to the accesses made through them.
class PointerFlow {
 public:
  explicit PointerFlow(const ValueGraph& graph) : derived_(graph.value_count) {
    Successors copied_from(graph.value_count);
    for (const auto& [from, to] : graph.copies) {
      derived_[from].push_back(to);
      copied_from[to].push_back(from);
    }
    for (const auto& [from, to] : graph.offsets) {
      derived_[from].push_back(to);
    }
    numbers_ = reachable_from(graph.known_numbers, copied_from);
    std::vector<ValueId> seeds = graph.known_pointers;
    for (const auto& [variable, address] : graph.variable_addresses) {
      seeds.push_back(address);
    }
    for (const auto& [offset, field] : graph.fields) {
      if (field.is_marked_pointer) {
        seeds.push_back(field.value);
      }
    }
    certain_ = reachable_from(seeds, copied_from);
    add_sums(graph);
  }

  bool is_certain_pointer(ValueId value) const { return certain_.contains(value); }
  bool is_number(ValueId value) const { return numbers_.contains(value); }
  std::set<ValueId> derived_from(ValueId value) const { return reachable_from({value}, derived_); }

 private:
  /// Links each sum to the terms that may be its pointer. A term added to a pointer is an offset.
  void add_sums(const ValueGraph& graph) {
    Successors generous = derived_;
    for (const auto& [result, a, b] : graph.sums) {
      generous[a].push_back(result);
      generous[b].push_back(result);
    }
    const std::set<ValueId> pointers = reachable_from({certain_.begin(), certain_.end()}, generous);
    for (const auto& [result, a, b] : graph.sums) {
      for (const auto& [term, other] : {std::pair(a, b), std::pair(b, a)}) {
        if (pointers.contains(term) || !pointers.contains(other)) {
          derived_[term].push_back(result);
        }
      }
    }
    for (const auto& [result, a, b] : graph.differences) {
      if (!pointers.contains(b)) {
        derived_[a].push_back(result);
      }
    }
  }

  Successors derived_;
  std::set<ValueId> certain_;
  std::set<ValueId> numbers_;
};

struct Pointee {
  ElementType type = ElementType::U8;
  bool is_guess = false;
};

using AccessList = std::vector<const ValueGraph::Access*>;

/// Indexes the accesses by address, to find those through given pointers without a full scan.
class AccessIndex {
 public:
  explicit AccessIndex(const ValueGraph& graph) {
    for (const ValueGraph::Access& access : graph.accesses) {
      by_address_.emplace(access.address, &access);
    }
  }

  AccessList through(const std::set<ValueId>& pointers) const {
    AccessList found;
    for (const ValueId pointer : pointers) {
      for (auto [each, end] = by_address_.equal_range(pointer); each != end; ++each) {
        found.push_back(each->second);
      }
    }
    return found;
  }

 private:
  std::multimap<ValueId, const ValueGraph::Access*> by_address_;
};

/// Infers the pointee type by a vote of the accesses. An access that only copies data counts only
/// if no access has a known type.
std::optional<Pointee> pointee_of(const AccessList& accesses, ValueTypes& types) {
  std::map<ElementType, std::size_t> known;
  std::map<ElementType, std::size_t> guessed;
  for (const ValueGraph::Access* access : accesses) {
    std::optional<ElementType> type = types.type_of(access->values, access->type);
    const std::size_t width = width_of(access->type);
    if (access->is_arithmetic && !type) {
      type = signed_integer_of(width);
    }
    ++(type ? known[*type] : guessed[width == 1 ? ElementType::U8 : signed_integer_of(width)]);
  }
  const auto& votes = known.empty() ? guessed : known;
  if (votes.empty()) {
    return std::nullopt;
  }
  const auto winner = std::ranges::max_element(votes, {}, [](const auto& entry) {
    return std::tuple(!is_integer(entry.first), entry.second);
  });
  const auto conflicts = [&](const auto& entry) {
    const bool both_integers = is_integer(entry.first) && is_integer(winner->first);
    return both_integers ? size_of(entry.first) != size_of(winner->first)
                         : entry.first != winner->first;
  };
  return Pointee{winner->first, known.empty() || std::ranges::any_of(known, conflicts)};
}

/// Whether every load or atomic in global memory goes through a parameter or a variable.
bool all_reads_are_traced(const ValueGraph& graph, const PointerFlow& flow) {
  std::set<ValueId> traced;
  for (const auto& [offset, field] : graph.fields) {
    if (width_of(field.type) == 8 && !flow.is_number(field.value)) {
      traced.merge(flow.derived_from(field.value));
    }
  }
  for (const auto& [variable, address] : graph.variable_addresses) {
    traced.merge(flow.derived_from(address));
  }
  return std::ranges::all_of(graph.accesses, [&](const auto& access) {
    return !access.reads || traced.contains(access.address);
  });
}

}  // namespace

KernelUse analyze_use(const Module& module, std::string_view kernel, int architecture) {
  const ValueGraph graph = build_value_graph(module, module.kernel(kernel), architecture);
  const PointerFlow flow(graph);
  ValueTypes types(graph);
  const AccessIndex accesses(graph);
  KernelUse use{.follows_other_pointers = !all_reads_are_traced(graph, flow)};
  const bool reads_are_traced = !use.follows_other_pointers && !graph.has_other_reads;
  for (const auto& [offset, field] : graph.fields) {
    ParameterUse parameter{.offset = offset, .size = width_of(field.type)};
    const bool is_certain = flow.is_certain_pointer(field.value);
    if (parameter.size == 8 && !is_float(field.type) &&
        (is_certain || !flow.is_number(field.value))) {
      const AccessList through = accesses.through(flow.derived_from(field.value));
      const auto pointee = pointee_of(through, types);
      parameter.is_only_written =
          reads_are_traced && std::ranges::none_of(through, &ValueGraph::Access::reads);
      parameter.is_pointer = is_certain || pointee;
      parameter.pointee = pointee ? std::optional(pointee->type) : std::nullopt;
      parameter.pointee_is_guess = pointee && pointee->is_guess;
    }
    parameter.type =
        parameter.is_pointer ? ElementType::U64 : types.type_of({field.value}, field.type);
    if (!parameter.type && element_type_of(field.type)) {
      parameter.type =
          parameter.size < 4 ? element_type_of(field.type) : signed_integer_of(parameter.size);
    }
    use.parameters.push_back(parameter);
  }
  for (const auto& [variable, address] : graph.variable_addresses) {
    const auto pointee = pointee_of(accesses.through(flow.derived_from(address)), types);
    if (pointee) {
      use.variables.emplace(variable->name, is_float(variable->type)
                                                ? *element_type_of(variable->type)
                                                : pointee->type);
    }
  }
  return use;
}

}  // namespace ptxstep::ptx
