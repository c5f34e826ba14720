#include "ptx/analysis/kernel_digest.hpp"

#include <deque>
#include <map>

#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

/// Writes code out with each name replaced by the order in which it first appears.
class CanonicalWriter {
 public:
  explicit CanonicalWriter(const Module& module) : module_(module) {}

  Digest digest_from(std::string_view kernel) {
    write_global_name(kernel);
    for (; !waiting_.empty(); waiting_.pop_front()) {
      if (const Variable* variable = module_.find_variable(waiting_.front())) {
        write_variable(*variable);
      } else {
        write_function(*module_.find_function(waiting_.front()));
      }
    }
    return digest_of(bytes_of(text_));
  }

 private:
  void write_global_name(std::string_view name) {
    const Function* function = module_.find_function(name);
    if (!module_.find_variable(name) && (!function || !function->is_defined())) {
      text_ += name;
      return;
    }
    const auto [entry, is_new] = globals_.try_emplace(name, globals_.size());
    if (is_new) {
      waiting_.push_back(name);
    }
    text_ += fmt::format("global{}", entry->second);
  }

  void write_variable(const Variable& variable) {
    text_ += fmt::format("<{} {} {}>", static_cast<int>(variable.space), variable.size,
                         to_string(digest_of(variable.initial)));
    for (const AddressInitializer& address : variable.addresses) {
      text_ += fmt::format("{}={}+", address.offset, address.addend);
      write_global_name(address.symbol);
    }
  }

  void write_function(const Function& function) {
    const Body body = parse_body(module_, function);
    locals_.clear();
    for (const Variable& parameter : function.parameters) {
      write_name(body, 0, parameter.name);
    }
    for (const Instruction& instruction : body.instructions) {
      text_ += "\n" + instruction.form();
      if (instruction.guard) {
        write_operand(body, instruction.scope, *instruction.guard);
      }
      for (const Operand& operand : instruction.operands) {
        write_operand(body, instruction.scope, operand);
      }
    }
  }

  void write_operand(const Body& body, std::uint32_t scope, const Operand& operand) {
    text_ += fmt::format("({} {} {} {} ", static_cast<int>(operand.kind), operand.negated,
                         operand.value, operand.component);
    write_name(body, scope, operand.name);
    for (const Operand& item : operand.items) {
      write_operand(body, scope, item);
    }
    text_ += ")";
  }

  void write_name(const Body& body, std::uint32_t scope, std::string_view name) {
    if (const auto symbol = body.find_symbol(scope, name)) {
      const auto [entry, is_new] = locals_.try_emplace(*symbol, locals_.size());
      text_ += fmt::format("local{}", entry->second);
      if (is_new) {
        write_variable(*symbol->variable);
      }
    } else if (const Label* label = body.find_label(scope, name)) {
      text_ += fmt::format("label{}", label->position);
      for (const std::string_view target : label->targets) {
        if (const Label* jump = body.find_label(scope, target)) {
          text_ += fmt::format(",{}", jump->position);
        } else {
          write_global_name(target);
        }
      }
    } else {
      write_global_name(name);
    }
  }

  const Module& module_;
  std::string text_;
  std::map<std::string_view, std::size_t> globals_;
  std::map<Symbol, std::size_t> locals_;
  std::deque<std::string_view> waiting_;
};

}  // namespace

Digest kernel_digest(const Module& module, std::string_view kernel) {
  return CanonicalWriter(module).digest_from(module.kernel(kernel).name);
}

}  // namespace ptxstep::ptx
