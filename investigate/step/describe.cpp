#include "investigate/step/describe.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "investigate/step/numbers.hpp"
#include "investigate/step/places.hpp"
#include "investigate/step/untraced.hpp"
#include "ptx/ir/value_text.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<DivergenceClass, 13> divergence_titles{
    {"fused multiply-add", "approximate instruction", "flush to zero", "order of atomics",
     "unspecified result", "race", "unwritten memory", "different control flow", "different code",
     "different inputs", "different launch shape", "unexplained", "undetermined"}};

/// Returns the event's source position or, inside a library function, that of the user's call.
const ptx::Origin& users_origin_of(const Timeline& side, EventRef at) {
  const auto is_users = [](const ptx::Origin& origin) {
    return origin.line != 0 && !origin.in_toolkit;
  };
  const ptx::TraceSite& own = side.site(at);
  for (EventRef earlier = at; !is_users(own.origin) && earlier.index-- > 0;) {
    const ptx::TraceSite& site = side.site(earlier);
    if (site.role == ptx::Role::Call && is_users(site.origin) && site.function != own.function) {
      return site.origin;
    }
  }
  return own.origin;
}

/// Returns the first other source line that uses the event's result. Compilers hoist arithmetic out
/// of loops, and leave it with no line or with a neighbour's.
std::optional<ptx::Origin> first_line_to_use(const Timeline& side, EventRef at) {
  constexpr std::uint32_t farthest = 4096;
  const std::uint32_t end = std::min(side.history(at.thread).size(), at.index + farthest);
  std::set<std::uint32_t> derived{at.index};
  const auto is_derived = [&](const ptx::TracedValue& input) {
    return derived.contains(input.producer);
  };
  for (EventRef later = at; ++later.index < end;) {
    if (std::ranges::any_of(side.inputs(later), is_derived)) {
      const ptx::Origin& origin = users_origin_of(side, later);
      if (origin.line != 0 && origin.line != side.site(at).origin.line) {
        return origin;
      }
      derived.insert(later.index);
    }
  }
  return std::nullopt;
}

std::string name_address(const Timeline& side, ValueRef value) {
  const Location location = side.location_of(value);
  if (const auto place = location.space == ptx::RecordedSpace::Global
                             ? side.resolve(location.address)
                             : std::nullopt) {
    const Buffer& buffer = side.side().launch.buffers[place->buffer];
    Finding unused;
    if (const auto element =
            locate_element(unused, side.side().launch, buffer, {location.address})) {
      return "&" + *element;
    }
    return fmt::format("&{}[{}]", buffer.name,
                       place->offset / (buffer.type ? size_of(*buffer.type) : location.size));
  }
  return fmt::format("{:#x}", location.address);
}

/// Returns the float type that a later step reads the value as: compilers move floats as raw bits.
std::optional<ptx::Type> float_type_read_as(const Timeline& side, ValueRef value) {
  constexpr std::uint32_t farthest = 1024;
  const std::uint32_t end =
      std::min(side.history(value.event.thread).size(), value.event.index + farthest);
  const std::uint32_t width = ptx::width_of(side.site(value.event).type_of_value(value.index));
  for (EventRef later = value.event; ++later.index < end;) {
    const auto inputs = side.inputs(later);
    for (std::size_t i = 0; i < std::min(inputs.size(), side.site(later).inputs.size()); ++i) {
      const ptx::Type type = side.site(later).inputs[i].type;
      if (inputs[i].producer == value.event.index && inputs[i].index == value.index &&
          ptx::is_float(type) && ptx::width_of(type) == width) {
        return type;
      }
    }
  }
  return std::nullopt;
}

std::string in_hexadecimal(std::uint64_t bits, ptx::Type type) {
  return fmt::format("{:#0{}x}", bits & ptx::mask_of(type),
                     2 + 2 * std::max(ptx::width_of(type), 1U));
}

Step step_at(const Timeline& side, ValueRef value) {
  constexpr std::size_t max_operands = 4;
  constexpr std::size_t longest_instruction = 100;
  const ptx::TraceSite& site = side.site(value.event);
  const std::string& text = site.uses->text;
  Step step{.ptx_line = site.origin.ptx_line,
            .line = site.origin.line != 0 ? std::optional(site.origin.line) : std::nullopt,
            .instruction = text.size() > longest_instruction ? site.form + " ..." : text};
  const auto inputs = side.inputs(value.event);
  if (ptx::records_address(site) && !inputs.empty()) {
    step.operands.push_back(name_address(side, value));
  }
  for (std::size_t i = 0; i < std::min({inputs.size(), site.inputs.size(), max_operands}); ++i) {
    if (!site.inputs[i].is_address() && site.role != ptx::Role::Store) {
      step.operands.push_back(
          inputs[i].is_known ? ptx::format_bits(inputs[i].bits, site.inputs[i].type) : "unwritten");
    }
  }
  const auto results = side.results(value.event);
  if (value.index < results.size() && results[value.index].is_known) {
    step.result = ptx::format_bits(results[value.index].bits, type_to_show(side, value));
  } else if (site.uses->guard) {
    step.note = side.event(value.event).is_executed ? "taken" : "not taken";
  }
  return step;
}

}  // namespace

void set_cause(Finding& finding, DivergenceClass kind, const std::string& why) {
  finding.kind = FindingKind::Divergence;
  finding.message = fmt::format("{}: {}", divergence_titles.name(kind), why);
  finding.cause = divergence_class_names.name(kind);
}

ptx::Origin origin_to_blame(const Timeline& side, EventRef at) {
  const ptx::Origin& origin = users_origin_of(side, at);
  return origin.line != 0 ? origin : first_line_to_use(side, at).value_or(origin);
}

ptx::Type type_to_show(const Timeline& side, ValueRef value) {
  const ptx::TraceSite& site = side.site(value.event);
  const ptx::Type own = site.type_of_value(value.index);
  if (site.role != ptx::Role::Store) {
    return ptx::type_class(own) == ptx::TypeClass::Bits
               ? float_type_read_as(side, value).value_or(own)
               : own;
  }
  if (ptx::is_float(own)) {
    return own;
  }
  const ptx::TracedValue& stored = side.inputs(value.event)[site.first_stored() + value.index];
  if (stored.producer == ptx::no_event) {
    return own;
  }
  const ptx::Type made =
      side.site({value.event.thread, stored.producer}).type_of_value(stored.index);
  return ptx::width_of(made) == ptx::width_of(own) ? made : own;
}

SideOfStep describe_side(const Timeline& side, ValueRef value) {
  SideOfStep row{side.side().label, step_at(side, value)};
  if (!row.step.result.empty()) {
    row.bits = in_hexadecimal(side.bits(value), type_to_show(side, value));
  }
  return row;
}

SideOfStep describe_untraced_side(const std::string& label, std::uint64_t bits, ptx::Type type) {
  return {label,
          {.instruction = "(not traced)", .result = ptx::format_bits(bits, type)},
          in_hexadecimal(bits, type)};
}

std::vector<Step> describe_steps_behind(const Timeline& side, EventRef at, const std::string& file,
                                        bool of_address) {
  constexpr std::size_t max_steps = 8;
  std::vector<EventRef> events = steps_behind(side, at, max_steps + 1, of_address);
  std::vector<Step> steps;
  for (std::size_t i = 0; i + 1 < events.size(); ++i) {
    // If the step has several results, show the one that a later step reads.
    ValueRef value{events[i]};
    for (const EventRef& later : events) {
      const auto inputs = side.inputs(later);
      const auto read = std::ranges::find(inputs, events[i].index, &ptx::TracedValue::producer);
      value.index = read != inputs.end() ? read->index : value.index;
    }
    steps.push_back(step_at(side, value));
    if (const std::string own = file_of(side.kernel(), side.site(events[i]).origin); own != file) {
      steps.back().file = own;
    }
  }
  return steps;
}

Finding describe_divergence(const Divergence& divergence, const Timeline* a, const Timeline* b) {
  const bool is_hoisted = divergence.kind == DivergenceClass::Code && divergence.a &&
                          divergence.b && users_origin_of(*a, divergence.a->event).line == 0 &&
                          first_line_to_use(*b, divergence.b->event);
  const bool is_in_a = divergence.a && !divergence.is_placed_in_b && !is_hoisted;
  const Timeline& side = *(is_in_a ? a : b);
  const EventRef at = (is_in_a ? divergence.a : divergence.b)->event;
  Finding finding{.other = divergence.other, .instruction = side.site(at).uses->text};
  set_cause(finding, divergence.kind, divergence.why);
  ptx::Origin origin = is_hoisted ? *first_line_to_use(side, at) : users_origin_of(side, at);
  if (is_hoisted) {
    finding.message += fmt::format(
        "; the compiler moved this instruction, so the line shown is the first in {} to use its "
        "result",
        side.side().label);
  }
  origin.ptx_line = side.site(at).origin.ptx_line;
  set_place(finding, side.side().launch, side.kernel(), origin, at.thread);
  if (const auto& other = divergence.other) {
    finding.message +=
        fmt::format("; the other is block {}, thread {}, at {}line {}", to_string(*other->block),
                    to_string(*other->thread), other->line ? "" : "PTX ",
                    other->line.value_or(*other->ptx_line));
  }
  if (divergence.branch_line) {
    finding.message += fmt::format("; control flow then differs at {}line {}",
                                   finding.line ? "" : "PTX ", *divergence.branch_line);
  }
  for (const auto& [timeline, value] : {std::pair(a, divergence.a), {b, divergence.b}}) {
    if (value) {
      finding.sides.push_back(describe_side(*timeline, *value));
      const std::string file = file_of(timeline->kernel(), timeline->site(value->event).origin);
      finding.sides.back().step.file = file == finding.file ? "" : file;
    } else if (timeline != nullptr) {
      finding.sides.push_back({timeline->side().label, {.instruction = "(no such step)"}});
    }
  }
  if (divergence.a && divergence.b && !finding.sides[0].bits.empty() &&
      !finding.sides[1].bits.empty()) {
    finding.ulp = ulps_between(a->bits(*divergence.a), b->bits(*divergence.b),
                               type_to_show(*a, *divergence.a));
  }
  finding.steps =
      describe_steps_behind(side, at, finding.file, side.site(at).role == ptx::Role::Load);
  return finding;
}

}  // namespace ptxstep
