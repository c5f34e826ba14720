#include "investigate/debug/context.hpp"

#include <ostream>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "harness/cpu/executor_input.hpp"
#include "harness/launch/signature.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::debug {

Context::Context(const Launch& recorded, std::ostream& output, const SessionOptions& options)
    : launch(with_layout_of(recorded, ModuleFacts::of(recorded.code)->kernel(recorded.kernel))),
      program(ModuleFacts::of(launch.code)->module(), launch.kernel, cpu_lowering_of(launch, true)),
      code(ModuleFacts::of(launch.code)->module(), program.lowered()),
      timeline(program, code, cpu_input_of(launch), cpu_regions_of(launch), kept_blocks(launch)),
      sources(*launch.code, code, options.sources),
      symbols(launch, timeline, sources, options.views),
      out(output),
      waiter{options.interrupt, options.timeout_seconds, [&output](std::string_view text) {
               output << printable(quote_lines(text)) << std::flush;
             }} {
  focus.block = timeline.first_block();
}

Stack Context::visible_stack() const {
  Stack stack = thread().stack();
  stack.resize(stack.size() - std::min(frame, stack.size()));
  return stack;
}

Scope Context::scope() const {
  const Stack stack = visible_stack();
  return {thread(), stack.empty() ? std::nullopt : std::optional(stack.back().instruction)};
}

void Context::say(std::string_view line) const {
  out << printable(line) << (line.ends_with('\n') ? "" : "\n");
}

std::string Context::describe(const ThreadId& id) const {
  return fmt::format("block {} thread {}", to_string(id.block),
                     to_string(position_in(launch.shape.block, id.number)));
}

std::string Context::describe(const Frame& at) const {
  const MappedInstruction& instruction = code.at(at.instruction);
  if (at.place == nullptr) {
    return fmt::format("{} at ptx:{}", display_name(instruction.function->name),
                       instruction.ptx_line);
  }
  return fmt::format("{} at {}",
                     at.place->function.empty() ? "an inlined function"
                                                : display_name(std::string(at.place->function)),
                     sources.describe(*at.place));
}

Frame Context::frame_at(std::uint32_t instruction) const {
  const std::vector<SourcePlace>& places = code.at(instruction).places;
  return {instruction, places.empty() ? nullptr : &places.back()};
}

std::string Context::source_line(const SourcePlace& place) const {
  const Listing& file = sources.files().at(place.file);
  return fmt::format("{:<7} {}", place.line,
                     file.lines.empty() ? "in " + file.name : std::string(file.line(place.line)));
}

std::string Context::ptx_line(std::uint32_t instruction, bool is_current) const {
  return fmt::format("{} ptx:{:<5} {}", is_current ? "=>" : "  ", code.at(instruction).ptx_line,
                     code.at(instruction).uses->text);
}

void Context::show_lines(const Frame& at, bool with_ptx) const {
  if (at.place != nullptr) {
    say(source_line(*at.place));
  }
  if (with_ptx || at.place == nullptr || sources.files().at(at.place->file).lines.empty()) {
    say(ptx_line(at.instruction, true));
  }
}

}  // namespace ptxstep::debug
