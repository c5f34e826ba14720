#include "ptx/exec/lower/decoder.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.hpp"
#include "ptx/analysis/registers.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"

namespace ptxstep::ptx {
namespace {

std::string register_name(const Operand& operand) {
  return operand.component.empty() ? std::string(operand.name)
                                   : fmt::format("{}.{}", operand.name, operand.component);
}

std::optional<AddressUse> first_address(const Instruction& instruction) {
  const auto found =
      std::ranges::find(instruction.operands, Operand::Kind::Address, &Operand::kind);
  if (found == instruction.operands.end()) {
    return std::nullopt;
  }
  return AddressUse{std::string(found->name), found->value};
}

ByteRange spelling_of(const Instruction& instruction, std::string_view module_text) {
  const std::uint64_t offset = std::bit_cast<std::uintptr_t>(instruction.text.data()) -
                               std::bit_cast<std::uintptr_t>(module_text.data());
  const std::uint64_t end = offset + instruction.text.size();
  return offset < module_text.size() && module_text[end] == ';' ? ByteRange{offset, end + 1}
                                                                : ByteRange{};
}

}  // namespace

Decoder::Decoder(FunctionBuilder& function, std::uint32_t position)
    : function_(function),
      instruction_(function.body().instructions[position]),
      position_(position),
      first_op_(function.kernel().output().ops.size()),
      modifiers_(instruction_.modifiers) {
  if (kernel().options().observed) {
    uses_ = {.text = instruction_.display_text(),
             .mnemonic = std::string(instruction_.mnemonic),
             .form = instruction_.form(),
             .address = first_address(instruction_),
             .spelling = spelling_of(instruction_, *kernel().module().text)};
    static_cast<Operation&>(*uses_) = instruction_;
  }
  if (!instruction_.guard) {
    return;
  }
  Slot guard = source({.kind = Operand::Kind::Name, .name = instruction_.guard->name}, Type::Pred);
  if (uses_ && !uses_->reads.empty()) {
    uses_->guard = std::exchange(uses_->reads, {}).front();
  }
  // An instruction of several ops may overwrite its own guard before the last of them.
  const std::vector<Symbol> written = registers_written(function.body(), instruction_);
  const auto guard_register = register_of(function.body(), instruction_, *instruction_.guard);
  if (std::ranges::find(written, guard_register) != written.end()) {
    guard = compute(move_handler(Type::Pred), Type::Pred, {guard});
  }
  guard_ = guard;
  guard_flip_ = instruction_.guard->negated ? all_lanes : 0;
}

void Decoder::finish() {
  check_modifiers_taken();
  if (operands_left() != 0) {
    unsupported(fmt::format("the form with {}", counted(instruction_.operands.size(), "operand")));
  }
  for (const Widening& widening : widenings_) {
    const Type from = widening.source.type;
    emit(resize_handler(Type::B64, from), {widening.destination, widening.source.slot});
  }
  std::vector<Op>& ops = kernel().output().ops;
  ops.at(first_op_).starts_instruction = true;
  for (std::size_t i = first_op_; i < ops.size(); ++i) {
    ops[i].notes |= notes_;
  }
  if (uses_) {
    uses_->first_op = static_cast<std::uint32_t>(first_op_);
    uses_->end_op = static_cast<std::uint32_t>(ops.size());
    kernel().output().uses.resize(kernel().output().origins.size());
    kernel().output().uses.back() = std::move(*uses_);
  }
}

void Decoder::note_read(const Operand& operand, Slot slot, Type declared, Type used_as,
                        bool is_address) {
  if (uses_) {
    uses_->reads.push_back({slot, declared, used_as, is_address, register_name(operand)});
  }
}

void Decoder::note_write(const Operand& operand, Slot slot, Type declared, Type used_as) {
  if (uses_) {
    uses_->writes.push_back({slot, declared, used_as, false, register_name(operand)});
  }
}

void Decoder::note_variable(const Variable& variable, const Address& address, bool is_address) {
  if (uses_ && !uses_->variable) {
    uses_->variable = {std::string(variable.name),
                       address.space,
                       address.base,
                       address.offset,
                       variable.is_extern && variable.space == Space::Shared ? 0 : variable.size,
                       is_address};
  }
}

std::string Decoder::place() const {
  const LoweredKernel& output = function_.kernel().output();
  const Origin& origin = output.origins.back();
  const auto file = output.source_files.find(origin.file);
  std::string text = fmt::format("{}:{}", output.file_name, instruction_.line);
  if (origin.line != 0 && file != output.source_files.end()) {
    text += fmt::format(" (from {}:{})", printable(file->second), origin.line);
  }
  return text;
}

void Decoder::unsupported(std::string_view cause) const {
  throw UnsupportedError("{}: the CPU cannot run '{}': it lacks {}", place(),
                         instruction_.display_text(), cause);
}

void Decoder::invalid(std::string_view cause) const {
  throw InputError("{}: in '{}': {}", place(), instruction_.display_text(), cause);
}

void Decoder::refuse(Modifier modifier) const {
  // Shapes and unknown words have no name of their own, so the message quotes the instruction.
  const auto& written = instruction_.modifiers;
  const auto index =
      static_cast<std::size_t>(std::ranges::find(written, modifier) - written.begin());
  unsupported(fmt::format(".{} in this form of {}", instruction_.spellings.at(index),
                          instruction_.mnemonic));
}

void Decoder::check_modifiers_taken() const {
  if (!modifiers_.empty()) {
    refuse(modifiers_.front());
  }
}

bool Decoder::take(Modifier modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) {
    return false;
  }
  modifiers_.erase(found);
  return true;
}

std::optional<std::size_t> Decoder::take_any(std::initializer_list<Modifier> choices) {
  std::size_t index = 0;
  for (const Modifier choice : choices) {
    if (take(choice)) {
      return index;
    }
    ++index;
  }
  return std::nullopt;
}

std::size_t Decoder::take_one_of(std::initializer_list<Modifier> choices) {
  const auto index = take_any(choices);
  if (!index) {
    std::vector<std::string> names;
    for (const Modifier choice : choices) {
      names.emplace_back(name_of(choice));
    }
    unsupported(fmt::format("{} without .{}", instruction_.mnemonic, join(names, " or .")));
  }
  return *index;
}

Type Decoder::take_type(TypeSet allowed) {
  for (const Modifier modifier : modifiers_) {
    if (const auto type = type_named_by(modifier)) {
      if (!allowed.contains(*type)) {
        refuse(modifier);
      }
      take(modifier);
      return *type;
    }
  }
  if (modifiers_.empty()) {
    invalid("a type is missing");
  }
  unsupported(fmt::format("the types of {}", instruction_.form()));
}

bool Decoder::has_type_in(TypeSet types) const {
  return std::ranges::any_of(modifiers_, [&](Modifier modifier) {
    const auto type = type_named_by(modifier);
    return type && types.contains(*type);
  });
}

std::optional<Rounding> Decoder::take_rounding() {
  const auto index = take_any({Modifier::Rn, Modifier::Rz, Modifier::Rm, Modifier::Rp});
  return index ? std::optional(static_cast<Rounding>(*index)) : std::nullopt;
}

Space Decoder::take_space() {
  for (const Modifier modifier : modifiers_) {
    if (const auto space = space_named_by(modifier); space && space != Space::Register) {
      take(modifier);
      return *space;
    }
  }
  return Space::Generic;
}

Op& Decoder::emit(Handler handler, std::initializer_list<Slot> slots, const Modes& modes) {
  LoweredKernel& output = kernel().output();
  Op& op = output.ops.emplace_back();
  op.handler = handler;
  op.guard = guard_;
  op.guard_flip = guard_flip_;
  op.modes = modes;
  op.origin = static_cast<std::uint32_t>(output.origins.size() - 1);
  std::ranges::copy(slots, op.slots.begin());
  return op;
}

Op& Decoder::emit(Flow flow, std::initializer_list<Slot> slots) {
  Op& op = emit(Handler{}, slots);
  op.flow = flow;
  return op;
}

Op& Decoder::emit(Scalar scalar, const std::vector<TypedSlot>& operands, const Modes& modes) {
  Op& op = emit(run_scalar, {}, modes);
  op.scalar = scalar;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    op.slots.at(i) = operands[i].slot;
    op.widths.at(i) = lane_width(operands[i].type);
  }
  return op;
}

Op& Decoder::emit_with_operands(Scalar scalar, std::initializer_list<Type> types,
                                const Modes& modes) {
  std::vector<TypedSlot> operands;
  for (const Type type : types) {
    operands.push_back({operands.empty() ? destination(type) : source(type), type});
  }
  return emit(scalar, operands, modes);
}

Op& Decoder::emit_with_operands(Handler handler, Type type, std::size_t source_count) {
  std::array<Slot, 4> slots{destination(type)};
  for (std::size_t i = 1; i <= source_count; ++i) {
    slots.at(i) = source(type);
  }
  return emit(handler, {slots[0], slots[1], slots[2], slots[3]});
}

Slot Decoder::compute(Handler handler, Type type, std::initializer_list<Slot> sources) {
  const Slot result = temporary(type);
  std::ranges::copy(sources, emit(handler, {result}).slots.begin() + 1);
  return result;
}

void Decoder::note_approximation(const std::string& name) {
  notes_ |= kernel().approximation_note(name);
}

void Decoder::note_evidence(const std::string& name, Evidence evidence) {
  if (evidence != Evidence::Hardware) {
    note_approximation(name);
    kernel().output().unmeasured[name] = evidence;
  }
}

Op& Decoder::emit_claim(Handler handler, std::initializer_list<Slot> slots, Resource resource) {
  std::vector<Op>& ops = kernel().output().ops;
  const std::size_t claim = ops.size();
  const Slot must_wait = function_.hidden_register(Type::Pred);
  std::ranges::copy(slots, emit(handler, {must_wait}).slots.begin() + 1);
  Op& wait = emit(Flow::ResourceWait);
  wait.guard = must_wait;
  wait.guard_flip = 0;
  wait.modes.set_variant(resource);
  return ops[claim];
}

}  // namespace ptxstep::ptx
