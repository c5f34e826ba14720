// The half of Decoder that turns operands into slots and addresses.

#include <algorithm>
#include <span>

#include "ptx/analysis/registers.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/state.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "ptx/syntax/constant.hpp"

namespace ptxstep::ptx {
namespace {

/// The clock advances only when it is read, so that timed waits end and runs are deterministic.
void read_clock(const Op& op, Warp& warp, LaneMask lanes) {
  constexpr std::uint64_t ticks_per_read = 1024;
  warp.clock += ticks_per_read;
  for (const unsigned lane : Lanes(lanes)) {
    warp.set(op.slots[0], lane, warp.clock >> op.offset);
  }
}

constexpr std::array<std::string_view, 8> component_names{"x", "y", "z", "w", "4", "5", "6", "7"};

/// Each part of a register has a slot of its own.
std::span<const std::string_view> part_names(const Variable& declared) {
  static constexpr std::array<std::string_view, 2> halves{"low half", "high half"};
  if (declared.type == Type::B128) {
    return halves;
  }
  return std::span(component_names).first(declared.vector_width > 1 ? declared.vector_width : 0);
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

std::vector<Operand> Decoder::parts_of(const Operand& operand) const {
  if (operand.kind == Operand::Kind::Vector) {
    return operand.items;
  }
  std::span<const std::string_view> names;
  if (const auto symbol = register_of(function_.body(), instruction_, operand)) {
    names = part_names(*symbol->variable);
  } else if (const SpecialRegister* special = find_special_register(operand.name)) {
    names = std::span(component_names).first(special->vector != nullptr ? 4 : 0);
  }
  if (names.empty() || !operand.component.empty()) {
    return {operand};
  }
  std::vector<Operand> parts(names.size(), operand);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i].component = names[i];
  }
  return parts;
}

std::optional<TypedSlot> Decoder::find_register(const Operand& operand) {
  const auto symbol = register_of(function_.body(), instruction_, operand);
  if (!symbol) {
    return std::nullopt;
  }
  const Variable& declared = *symbol->variable;
  if (declared.is_array || declared.vector_width * width_of(declared.type) > 16) {
    unsupported("arrays of registers, and registers of more than 128 bits");
  }
  const auto names = part_names(declared);
  const std::size_t colour = operand.component.size() == 1
                                 ? std::string_view("rgba").find(operand.component[0])
                                 : std::string_view::npos;
  const auto part =
      std::ranges::find(names, colour < 4 ? component_names.at(colour) : operand.component);
  if (names.empty() ? !operand.component.empty() : part == names.end()) {
    invalid(operand.component.empty()
                ? fmt::format("all of '{}' cannot be used here", operand.name)
                : fmt::format("'{}' has no part .{}", operand.name, operand.component));
  }
  const Type type = declared.type == Type::B128 ? Type::B64 : declared.type;
  return TypedSlot{function_.slot_of(*symbol, static_cast<std::size_t>(part - names.begin()), type),
                   type};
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

void Decoder::check_fit(const Operand& operand, Type declared, Type type, Fit fit) const {
  const bool is_wide_enough = fit == Fit::OrWider ? width_of(declared) >= width_of(type)
                                                  : width_of(declared) == width_of(type);
  if (!is_wide_enough || (declared == Type::Pred) != (type == Type::Pred)) {
    invalid(fmt::format("'{}' is .{}, where .{} is needed", operand.name, name_of(declared),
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
  if (uses_) {
    uses_->constants.push_back({uses_->reads.size(), type, *bits});
  }
  return constant(type, *bits);
}

Slot Decoder::named_source(const Operand& operand, Type type, Fit fit) {
  if (const auto named = find_register(operand)) {
    check_fit(operand, named->type, type, fit);
    note_read(operand, named->slot, named->type, type);
    const Slot value = resized(*named, type);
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
  const bool may_be_short = window_of(found.space) != 0 || found.space == Space::Parameter;
  if (width_of(type) != 8 && (!may_be_short || width_of(type) != 4)) {
    unsupported("short addresses of global and constant memory");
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
    if (is_performance_counter(operand.name)) {
      note_approximation("%pm");
      return constant(type, 0);
    }
    if (is_other_special_register(operand.name)) {
      unsupported(fmt::format("the register {}", operand.name));
    }
    invalid(fmt::format("'{}' is not declared", operand.name));
  }
  if (special->vector != nullptr && operand.component == "w") {
    return constant(type, 0);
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
  const auto named = find_register(operand);
  if (!named) {
    invalid(fmt::format("'{}' is not a declared register", operand.name));
  }
  check_fit(operand, named->type, type, fit);
  const Slot slot = named->slot;
  note_write(operand, slot, named->type, type);
  if (width_of(named->type) == 8 && width_of(type) < 8) {
    widenings_.push_back({slot, {temporary(type), type}});
    return widenings_.back().source.slot;
  }
  return slot;
}

Address Decoder::address(const Operand& operand, Space space) {
  const bool is_plain =
      operand.kind == Operand::Kind::Address || operand.kind == Operand::Kind::Name;
  if (operand.kind == Operand::Kind::Address && operand.component == "unified") {
    Operand plain = operand;
    plain.component = {};
    return address(plain, space);
  }
  if (!is_plain || !operand.items.empty() || !operand.component.empty() || operand.negated) {
    unsupported("this kind of address");
  }
  if (operand.name.empty()) {
    return {constant(Type::U64, 0), 8, operand.value, space};
  }
  if (const auto named = find_register(operand)) {
    check_fit(operand, named->type, Type::B32, Fit::OrWider);
    note_read(operand, named->slot, named->type, named->type, true);
    const bool may_be_buffer = space == Space::Constant && kernel().has_constant_buffers();
    return {named->slot, lane_width(named->type), operand.value,
            may_be_buffer ? Space::Global : space};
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
