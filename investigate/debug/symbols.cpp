#include "investigate/debug/symbols.hpp"

#include <cstdlib>

#include <cxxabi.h>

#include "base/text.hpp"
#include "investigate/debug/declarations.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "replay/buffers/buffer_lookup.hpp"

namespace ptxstep::debug {
namespace {

/// Demangles a symbol and drops its scope, so `kernel(float*)::tile` becomes "tile".
std::string source_name(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      std::free);
  const std::string whole = plain ? plain.get() : symbol;
  return whole.substr(whole.rfind(':') + 1);
}

/// Guesses a variable's type from an access that names it, or from the first load from its space.
ElementType type_in_use(const CodeMap& code, const ptx::VariableUse& variable) {
  const ptx::Space space = variable.space;
  for (const ptx::InstructionUses& uses : code.kernel().uses) {
    if (uses.variable && uses.variable->is_address && uses.variable->name == variable.name &&
        !uses.element_types().empty()) {
      if (const auto type = uses.element_types().back()) {
        return *type;
      }
    }
  }
  for (const Register& each : code.registers()) {
    const ptx::InstructionUses& first = *code.at(each.first_mention).uses;
    if (first.is(ptx::Opcode::Ld) && first.has(space) && !first.writes.empty() &&
        first.writes[0].slot == each.slot) {
      return ptx::element_type_of(each.type).value_or(ElementType::I32);
    }
  }
  return ElementType::I32;
}

Expression find_builtin(std::string_view name) {
  if (name == "warpSize" || name == "true" || name == "false") {
    return constant(name == "warpSize" ? Value::integer(ElementType::I32, ptx::warp_size)
                                       : Value::truth(name == "true"));
  }
  static const std::map<std::string_view, std::string_view> registers{
      {"threadIdx", "%tid"}, {"blockIdx", "%ctaid"}, {"blockDim", "%ntid"}, {"gridDim", "%nctaid"}};
  const std::string_view base = name.substr(0, name.find('.'));
  const std::string_view component = name.substr(base.size());
  const ptx::SpecialRegister* special =
      ptx::find_special_register(registers.contains(base) ? registers.at(base) : base);
  if (special == nullptr || (special->scalar != nullptr && !component.empty())) {
    return nullptr;
  }
  if (special->vector != nullptr && !is_among(component, {".x", ".y", ".z"})) {
    throw InputError("{0} has the parts {0}.x, {0}.y and {0}.z", base);
  }
  constexpr std::array components{&Dim3::x, &Dim3::y, &Dim3::z};
  const auto part = components.at(component.empty() ? 0 : component[1] - 'x');
  const bool varies = special->name == "%tid" || special->name.starts_with("%lane");
  return [special, part, varies](const Scope& scope) {
    scope.depends_on_lane |= varies;
    const ptx::ThreadPlace place = scope.thread.place();
    return Value::integer(ElementType::U32, special->scalar != nullptr
                                                ? special->scalar(place)
                                                : special->vector(place).*part);
  };
}

std::string name_element(std::string_view name, const Value& array, std::uint64_t offset) {
  std::string indices;
  std::uint64_t index = offset / size_of(array.type);
  for (std::size_t i = array.inner.size(); i-- > 0;) {
    if (const std::uint32_t extent = array.inner.at(i); extent != 0) {
      indices.insert(0, fmt::format("[{}]", index % extent));
      index /= extent;
    }
  }
  const std::uint64_t within = offset % size_of(array.type);
  return fmt::format("{}{}{}", name,
                     array.kind == Value::Kind::Array ? fmt::format("[{}]{}", index, indices) : "",
                     within != 0 ? fmt::format("+{}", within) : "");
}

}  // namespace

Value value_of(const Register& source, const ThreadView& thread) {
  const std::optional<std::uint64_t> bits = thread.read(source);
  Value value{.bits = bits.value_or(0), .source = &source, .is_stored = true};
  if (source.type == ptx::Type::Pred) {
    value.kind = Value::Kind::Boolean;
  } else {
    const auto type = ptx::element_type_of(source.type);
    value.type = type && size_of(*type) == ptx::width_of(source.type) ? *type : ElementType::U32;
  }
  value.kind = bits ? value.kind : Value::Kind::Unwritten;
  return value;
}

Symbols::Symbols(const Launch& launch, const Timeline& timeline, const Sources& sources,
                 ViewChoices views)
    : launch_(launch),
      timeline_(timeline),
      addresses_(launch.buffers),
      choices_(std::move(views)),
      parameters_(parameter_fields(launch)) {
  for (const MappedInstruction& instruction : timeline.code().instructions()) {
    const auto& use = instruction.uses->variable;
    const auto is_same = [&](const NamedVariable& known) { return known.use->name == use->name; };
    if (use && use->space != ptx::Space::Parameter &&
        !instruction.uses->has(ptx::Space::Parameter) &&
        std::ranges::none_of(variables_, is_same)) {
      add_variable(instruction, sources);
    }
  }
}

void Symbols::add_variable(const MappedInstruction& user, const Sources& sources) {
  const ptx::VariableUse& use = *user.uses->variable;
  const ptx::LoweredKernel& kernel = timeline_.code().kernel();
  const std::string name = source_name(use.name);
  const Declaration declared = find_declaration(name, user, sources, timeline_);
  Value value{
      .kind = declared.is_array || !declared.type ? Value::Kind::Array : Value::Kind::Element,
      .type = declared.type.value_or(type_in_use(timeline_.code(), use)),
      .inner = declared.type ? declared.inner : InnerExtents{}};
  const std::uint64_t size = use.size != 0 ? use.size : launch_.shape.shared_bytes;
  value.type = size % size_of(value.type) == 0 ? value.type : ElementType::U8;
  value.count = size / size_of(value.type);
  value.inner = value.count % value.stride() == 0 ? value.inner : InnerExtents{};
  if (use.space == ptx::Space::Shared) {
    value.bits = ptx::shared_window + load<std::uint64_t>(kernel.registers, use.base) + use.offset;
  } else if (use.space != ptx::Space::Local) {
    const auto lowered =
        std::ranges::find(kernel.variables, use.base, &ptx::LoweredVariable::address);
    value.bits = timeline_.memory().find_symbol(lowered->name)->address();
  }
  variables_.push_back({name, &use, value});
}

std::optional<BufferOffset> Symbols::buffer_at(std::uint64_t address) const {
  return addresses_.resolve({address});
}

const View& Symbols::view_at(const BufferOffset& place) const {
  std::vector<TypedView>& views = views_[place.buffer];
  if (views.empty()) {
    views = views_of(launch_, place.buffer, launch_.buffers[place.buffer].contents, choices_);
  }
  std::size_t i = views.size() - 1;
  while (i > 0 && views[i].view.offset * size_of(views[i].view.type) > place.offset) {
    --i;
  }
  return views[i].view;
}

void Symbols::set_view(std::size_t buffer, const View& view) {
  views_[buffer] = {{view, TypeOrigin::Option}};
}

Value Symbols::array_at(const BufferOffset& place) const {
  const Buffer& buffer = launch_.buffers[place.buffer];
  const ElementType type = view_at(place).type;
  return {.kind = Value::Kind::Array,
          .type = type,
          .bits = buffer.address.value + place.offset,
          .count = (buffer.size() - place.offset) / size_of(type)};
}

Expression Symbols::find_parameter(std::string_view name) const {
  for (const ParameterField& field : parameters_) {
    const bool is_whole = field.size == launch_.parameters[field.parameter].size;
    const bool is_named =
        name == field.name || (is_whole && name == fmt::format("arg{}", field.parameter)) ||
        (is_whole && name == timeline_.code().kernel().info.parameters.at(field.parameter).name);
    if (!is_named || field.size > sizeof(std::uint64_t)) {
      continue;
    }
    if (field.target) {
      return [this, place = *field.target](const Scope&) { return array_at(place); };
    }
    const auto type = parse_element_type(field.type);
    Value value{.kind = field.type == "pointer" ? Value::Kind::Pointer : Value::Kind::Number,
                .type = type.value_or(field.size > 4 ? ElementType::I64 : ElementType::I32),
                .is_stored = true};
    std::memcpy(&value.bits, &launch_.parameter_bytes.at(field.position), field.size);
    return constant(value);
  }
  return nullptr;
}

Expression Symbols::find_variable(std::string_view name) const {
  for (const NamedVariable& variable : variables_) {
    if (variable.name != name && variable.use->name != name) {
      continue;
    }
    if (variable.use->space != ptx::Space::Local) {
      return constant(variable.value);
    }
    return [&variable](const Scope& scope) {
      Value value = variable.value;
      value.bits = scope.thread.address_of(*variable.use);
      scope.depends_on_lane = true;
      return value;
    };
  }
  return nullptr;
}

Expression Symbols::find_register(std::string_view name) const {
  std::vector<const Register*> namesakes;
  for (const Register& each : timeline_.code().registers()) {
    if (each.name == name) {
      namesakes.push_back(&each);
    }
  }
  if (namesakes.empty()) {
    return nullptr;
  }
  return [namesakes, &code = timeline_.code()](const Scope& scope) {
    const std::uint32_t here = scope.instruction.value_or(0);
    // A nested scope may declare the name again, so use the latest register of that name.
    const Register* meant = nullptr;
    for (const Register* each : namesakes) {
      if (each->function == code.at(here).function &&
          (meant == nullptr || each->first_mention <= here)) {
        meant = each;
      }
    }
    if (meant == nullptr) {
      throw InputError("the function of this frame has no {}", namesakes.front()->name);
    }
    scope.depends_on_lane = true;
    return value_of(*meant, scope.thread);
  };
}

Expression Symbols::find_in_history(std::string_view name) const {
  const auto number = name == "$" ? history_.size() : parse_unsigned(name.substr(1));
  if (!name.starts_with('$') || !number) {
    return nullptr;
  }
  if (*number == 0 || *number > history_.size()) {
    throw InputError("{} has not been printed yet", name);
  }
  return constant(history_[*number - 1]);
}

Expression Symbols::find(std::string_view name) const {
  if (name.empty()) {
    throw InputError("a name is missing");
  }
  // gdb spells registers with a dollar.
  const std::string as_register =
      name.starts_with('$') ? "%" + std::string(name.substr(1)) : std::string(name);
  for (const Expression& found :
       {find_builtin(as_register), find_in_history(name), find_parameter(name), find_variable(name),
        find_register(as_register)}) {
    if (found) {
      return found;
    }
  }
  if (const auto place = find_named_buffer(launch_, name)) {
    return [this, place](const Scope&) { return array_at(*place); };
  }
  if (as_register.starts_with('%')) {
    throw InputError("the kernel uses no register {}", as_register);
  }
  const std::string hint = name.size() > 2 ? did_you_mean(name, all_names()) : "";
  throw InputError(
      "no parameter, buffer or variable is called '{}'{} Local variables are in registers: "
      "`disassemble` shows which",
      name, hint.empty() ? "." : hint);
}

std::vector<std::string> Symbols::all_names() const {
  std::vector<std::string> names{"warpSize"};
  for (const std::string base : {"threadIdx", "blockIdx", "blockDim", "gridDim"}) {
    names.insert(names.end(), {base + ".x", base + ".y", base + ".z"});
  }
  std::ranges::transform(parameters_, std::back_inserter(names), &ParameterField::name);
  std::ranges::transform(variables_, std::back_inserter(names), &NamedVariable::name);
  std::ranges::copy(names_of_arrays(launch_), std::back_inserter(names));
  return names;
}

Value Symbols::pointer_to(std::uint64_t address) const {
  const std::uint64_t shared_end =
      ptx::reserved_shared_bytes + timeline_.shape().total_shared_bytes;
  if (address >= ptx::reserved_shared_bytes && address < shared_end) {
    address += ptx::shared_window;
  }
  Value pointer{.kind = Value::Kind::Pointer, .bits = address};
  if (const auto place = buffer_at(address)) {
    pointer.type = view_at(*place).type;
  }
  for (const NamedVariable& variable : variables_) {
    const Value& array = variable.value;
    if (address - array.bits < array.count * size_of(array.type)) {
      pointer.type = array.type;
    }
  }
  return pointer;
}

std::string Symbols::name_at(std::uint64_t address) const {
  for (const NamedVariable& variable : variables_) {
    const Value& array = variable.value;
    if (array.bits != 0 && address - array.bits < array.count * size_of(array.type)) {
      return name_element(variable.name, array, address - array.bits);
    }
  }
  if (const auto place = buffer_at(address)) {
    return name_element(launch_.buffers[place->buffer].name, array_at(*place), place->offset);
  }
  // A bad address is usually just past the end of a buffer.
  if (const auto nearest = addresses_.nearest({address})) {
    const Buffer& buffer = launch_.buffers[*nearest];
    if (const std::uint64_t offset = address - buffer.address.value;
        offset < buffer.size() + 64 * kib) {
      return name_element(buffer.name, array_at({*nearest, buffer.size()}), offset) +
             ", past its end";
    }
  }
  return {};
}

std::string Symbols::format(const Value& number, char format) const {
  const bool may_point = number.kind == Value::Kind::Number && is_integer(number.type) &&
                         size_of(number.type) == sizeof(DeviceAddress);
  if ((!may_point && !number.is_address()) || (format != 0 && format != 'a')) {
    return format_number(number, format == 'a' ? 'x' : format);
  }
  const std::string name = name_at(number.bits);
  if (!name.empty()) {
    return fmt::format("{:#x} <{}>", number.bits, name);
  }
  // A number this large is probably an address, so print it in hexadecimal.
  const bool is_large = number.bits + (1ULL << 40) > 1ULL << 41;
  return format_number(number, number.is_address() || is_large || format == 'a' ? 'x' : '\0');
}

std::size_t Symbols::remember(const Value& value) {
  history_.push_back(value);
  history_.back().source = nullptr;
  return history_.size();
}

}  // namespace ptxstep::debug
