// The half of Decoder that turns operands into slots and addresses.

#include "ptx/analysis/registers.hpp"
#include "ptx/exec/address_space.hpp"
#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/state.hpp"
#include "ptx/syntax/constant.hpp"

namespace ptxstep::ptx {
namespace {

/// Time moves only when it is read, so that a loop that waits on it ends and every run is the same.
void read_clock(const Op& op, Warp& warp, LaneMask lanes) {
  constexpr std::uint64_t ticks_per_read = 1024;
  warp.clock += ticks_per_read;
  for (const unsigned lane : Lanes(lanes)) {
    warp.set(op.slots[0], lane, warp.clock >> op.offset);
  }
}

bool is_clock(std::string_view name) {
  return name == "%clock" || name == "%clock_hi" || name == "%clock64" || name == "%globaltimer" ||
         name == "%globaltimer_lo" || name == "%globaltimer_hi";
}

std::uint32_t Dim3::* component_named(std::string_view name) {
  if (name == "x" || name == "y") {
    return name == "x" ? &Dim3::x : &Dim3::y;
  }
  return name == "z" ? &Dim3::z : nullptr;
}

}  // namespace

const Operand& Decoder::next_operand() {
  check_modifiers_taken();
  if (operands_left() == 0) {
    invalid("an operand is missing");
  }
  return instruction_.operands[next_operand_++];
}

std::array<Operand, 2> Decoder::next_pair() {
  const Operand& operand = next_operand();
  if (operand.kind == Operand::Kind::Pair) {
    return {operand.items[0], operand.items[1]};
  }
  return {operand, Operand{.kind = Operand::Kind::Sink}};
}

const Label& Decoder::next_label() {
  const Operand& operand = next_operand();
  const Label* label = function_.body().find_label(instruction_.scope, operand.name);
  if (label == nullptr) {
    invalid(fmt::format("there is no label '{}'", operand.name));
  }
  return *label;
}

std::optional<Symbol> Decoder::find_register(const Operand& operand) const {
  const auto symbol = register_of(function_.body(), instruction_, operand);
  if (symbol && (symbol->variable->vector_width > 1 || symbol->variable->is_array ||
                 width_of(symbol->variable->type) > 8 || !operand.component.empty())) {
    unsupported("vector and 128-bit registers");
  }
  return symbol;
}

const Variable* Decoder::variable_named(const Operand& operand) {
  const auto symbol = function_.body().find_symbol(instruction_.scope, operand.name);
  const Variable* variable =
      symbol ? symbol->variable : kernel().module().find_variable(operand.name);
  if (variable == nullptr || (symbol && variable->space == Space::Register)) {
    return nullptr;
  }
  const bool is_in_memory = variable->space == Space::Global ||
                            variable->space == Space::Constant || variable->space == Space::Shared;
  if (variable->type == Type::Opaque || variable->name_count || (!symbol && !is_in_memory)) {
    unsupported(fmt::format("variables declared as '{}' is", operand.name));
  }
  return variable;
}

void Decoder::check_fit(const Operand& operand, const Variable& declared, Type type,
                        Fit fit) const {
  const bool is_wide_enough = fit == Fit::OrWider ? width_of(declared.type) >= width_of(type)
                                                  : width_of(declared.type) == width_of(type);
  if (!is_wide_enough || (declared.type == Type::Pred) != (type == Type::Pred)) {
    invalid(fmt::format("'{}' is .{}, where .{} is needed", operand.name, name_of(declared.type),
                        name_of(type)));
  }
}

Slot Decoder::resized(TypedSlot value, Type type) {
  if ((width_of(value.type) == 8) == (width_of(type) == 8)) {
    return value.slot;
  }
  return compute(resize_handler(type, value.type), type, {value.slot});
}

Slot Decoder::source(const Operand& operand, Type type, Fit fit) {
  using Kind = Operand::Kind;
  if (operand.kind == Kind::Name) {
    if (operand.negated && type != Type::Pred) {
      unsupported("negated operands");
    }
    const Slot slot = named_source(operand, type, fit);
    return operand.negated ? compute(not_handler(type), type, {slot}) : slot;
  }
  if (operand.kind != Kind::Integer && operand.kind != Kind::Float32 &&
      operand.kind != Kind::Float64) {
    unsupported("this kind of source operand");
  }
  const auto bits = constant_bits({operand.kind, operand.value}, type);
  if (!bits) {
    invalid(fmt::format("the constant is no .{}", name_of(type)));
  }
  return constant(type, *bits);
}

Slot Decoder::named_source(const Operand& operand, Type type, Fit fit) {
  if (const auto symbol = find_register(operand)) {
    check_fit(operand, *symbol->variable, type, fit);
    note_read(operand, function_.slot_of(*symbol), symbol->variable->type, type);
    const Slot value = resized({function_.slot_of(*symbol), symbol->variable->type}, type);
    if (operand.value == 0) {
      return value;
    }
    if (is_float(type) || type == Type::Pred) {
      invalid("only an integer can have an offset");
    }
    return compute(add_handler(type), type, {value, constant(type, operand.value)});
  }
  const Variable* variable = variable_named(operand);
  const Function* function = kernel().module().find_function(operand.name);
  if (variable == nullptr && function == nullptr) {
    return special_source(operand, type);
  }
  const Address found = variable != nullptr ? function_.address_of(*variable)
                                            : Address{.base = constant(Type::U64, 0),
                                                      .offset = kernel().address_of(*function)};
  if (width_of(type) != 8 && (window_of(found.space) == 0 || width_of(type) != 4)) {
    unsupported("short addresses outside shared and local memory");
  }
  if (variable != nullptr) {
    note_variable(*variable, found, false);
  }
  const std::uint64_t offset = found.offset + operand.value;
  if (found.base == constant(Type::U64, 0)) {
    return constant(type, offset);
  }
  const Slot sum =
      compute(add_handler(Type::U64), Type::U64, {found.base, constant(Type::U64, offset)});
  return resized({sum, Type::U64}, type);
}

Slot Decoder::special_source(const Operand& operand, Type type) {
  if (is_clock(operand.name) && type != Type::Pred) {
    note_approximation(std::string(operand.name));
    const Slot time = temporary(Type::U64);
    emit(read_clock, {time}).offset = operand.name.ends_with("_hi") ? 32 : 0;
    return resized({time, Type::U64}, type);
  }
  const SpecialRegister* special = find_special_register(operand.name);
  if (special == nullptr) {
    if (is_other_special_register(operand.name)) {
      unsupported(fmt::format("the register {}", operand.name));
    }
    invalid(fmt::format("'{}' is not declared", operand.name));
  }
  const auto component = component_named(operand.component);
  if ((special->vector != nullptr) != (component != nullptr) || operand.value != 0) {
    unsupported(fmt::format("this use of {}", operand.name));
  }
  if (special->is_arbitrary) {
    note_approximation(std::string(operand.name));
  }
  const Slot slot = kernel().special_slot(*special, component);
  note_read(operand, slot, Type::U32, Type::U32);
  if (type == Type::Pred) {
    return compute(not_handler(type), type,
                   {compute(equal_handler(Type::U32), type, {slot, constant(Type::U32, 0)})});
  }
  return resized({slot, Type::U32}, type);
}

Slot Decoder::destination(const Operand& operand, Type type, Fit fit) {
  if (operand.kind == Operand::Kind::Sink) {
    return temporary(type);
  }
  if (operand.kind != Operand::Kind::Name || operand.negated || operand.value != 0) {
    unsupported("this kind of destination");
  }
  const auto symbol = find_register(operand);
  if (!symbol) {
    invalid(fmt::format("'{}' is not a declared register", operand.name));
  }
  check_fit(operand, *symbol->variable, type, fit);
  const Slot slot = function_.slot_of(*symbol);
  note_write(operand, slot, symbol->variable->type, type);
  if (width_of(symbol->variable->type) == 8 && width_of(type) < 8) {
    widenings_.push_back({slot, {temporary(type), type}});
    return widenings_.back().source.slot;
  }
  return slot;
}

Address Decoder::address(const Operand& operand, Space space) {
  const bool is_plain =
      operand.kind == Operand::Kind::Address || operand.kind == Operand::Kind::Name;
  if (!is_plain || !operand.items.empty() || !operand.component.empty() || operand.negated) {
    unsupported("this kind of address");
  }
  if (operand.name.empty()) {
    return {constant(Type::U64, 0), 8, operand.value, space};
  }
  if (const auto symbol = find_register(operand)) {
    check_fit(operand, *symbol->variable, Type::B32, Fit::OrWider);
    note_read(operand, function_.slot_of(*symbol), symbol->variable->type, symbol->variable->type,
              true);
    return {function_.slot_of(*symbol), lane_width(symbol->variable->type), operand.value, space};
  }
  const Variable* variable = variable_named(operand);
  if (variable == nullptr) {
    invalid(fmt::format("'{}' is not declared", operand.name));
  }
  Address found = function_.address_of(*variable);
  if (space != Space::Generic && space != variable->space && space != found.space) {
    invalid(fmt::format("'{}' is in .{}", operand.name, name_of(variable->space)));
  }
  note_variable(*variable, found, true);
  found.offset += operand.value;
  return found;
}

}  // namespace ptxstep::ptx
