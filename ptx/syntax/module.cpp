#include "ptx/syntax/module.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

std::optional<Symbol> find_numbered(const Scope& scope, std::string_view name) {
  // A prefix may itself end in digits, so each split of the trailing digits is tried.
  constexpr std::size_t max_digits = 10;
  for (std::size_t digits = 1; digits < name.size() && digits <= max_digits; ++digits) {
    const std::size_t split = name.size() - digits;
    if (name[split] < '0' || name[split] > '9') {
      break;
    }
    const auto found = scope.numbered_variables.find(name.substr(0, split));
    if (found == scope.numbered_variables.end()) {
      continue;
    }
    const auto number = parse_unsigned(name.substr(split));
    if (number && *number < *found->second.name_count) {
      return Symbol{&found->second, *number};
    }
  }
  return std::nullopt;
}

/// Parameters are aligned within constant bank 0, where they start at this address.
std::uint64_t parameter_base(int architecture) {
  if (architecture >= 90) {
    return architecture >= 100 ? 0x380 : 0x210;
  }
  return architecture >= 70 ? 0x160 : 0x140;
}

}  // namespace

void Instruction::set_form(std::string_view its_mnemonic,
                           std::vector<std::string_view> its_spellings) {
  mnemonic = its_mnemonic;
  spellings = std::move(its_spellings);
  static_cast<Operation&>(*this) = decode_operation(mnemonic, spellings);
}

std::string Instruction::form() const {
  std::string result(mnemonic);
  for (const std::string_view spelling : spellings) {
    result.append(".").append(spelling);
  }
  return result;
}

std::string Instruction::display_text() const {
  constexpr std::size_t longest = 200;
  std::string result;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) > ' ') {
      result += c;
    } else if (!result.ends_with(' ')) {
      result += ' ';
    }
  }
  return result.size() > longest ? printable(result.substr(0, longest)) + "..."
                                 : printable(trim(result));
}

std::optional<Symbol> Body::find_symbol(std::uint32_t scope, std::string_view name) const {
  for (std::optional<std::uint32_t> at = scope; at; at = scopes[*at].parent) {
    const Scope& current = scopes[*at];
    if (const auto found = current.variables.find(name); found != current.variables.end()) {
      return Symbol{&found->second, 0};
    }
    if (const auto numbered = find_numbered(current, name)) {
      return numbered;
    }
  }
  return std::nullopt;
}

void Body::append_rewritten(std::vector<Instruction> original,
                            const std::function<void(Instruction)>& add) {
  instructions.reserve(original.size());
  std::vector<std::uint32_t> positions;
  for (Instruction& instruction : original) {
    positions.push_back(static_cast<std::uint32_t>(instructions.size()));
    add(std::move(instruction));
  }
  positions.push_back(static_cast<std::uint32_t>(instructions.size()));
  for (Scope& scope : scopes) {
    for (auto& [name, label] : scope.labels) {
      label.position = positions.at(label.position);
    }
  }
}

const Label* Body::find_label(std::uint32_t scope, std::string_view name) const {
  for (std::optional<std::uint32_t> at = scope; at; at = scopes[*at].parent) {
    const auto& labels = scopes[*at].labels;
    if (const auto found = labels.find(name); found != labels.end()) {
      return &found->second;
    }
  }
  return nullptr;
}

int Header::architecture() const {
  int number = 0;
  const std::size_t digits = target.find('_');
  if (digits != std::string::npos) {
    std::from_chars(target.data() + digits + 1, target.data() + target.size(), number);
  }
  return number;
}

const Function* Module::find_function(std::string_view name) const {
  const auto found = function_indices.find(name);
  return found == function_indices.end() ? nullptr : &functions[found->second];
}

const Variable* Module::find_variable(std::string_view name) const {
  const auto found = variable_indices.find(name);
  return found == variable_indices.end() ? nullptr : &variables[found->second];
}

const Function& Module::kernel(std::string_view name) const {
  const Function* function = find_function(name);
  if (function == nullptr || !function->is_kernel || !function->is_defined()) {
    throw InputError("{} has no kernel named '{}'", file_name, printable(name));
  }
  return *function;
}

std::vector<std::uint32_t> parameter_offsets(const Module& module, const Function& kernel,
                                             int architecture) {
  const std::uint64_t base =
      parameter_base(architecture != 0 ? architecture : module.architecture());
  std::vector<std::uint32_t> offsets;
  std::uint64_t end = 0;
  for (const Variable& parameter : kernel.parameters) {
    offsets.push_back(static_cast<std::uint32_t>(align_up(base + end, parameter.alignment) - base));
    end = offsets.back() + parameter.size;
  }
  return offsets;
}

}  // namespace ptxstep::ptx
