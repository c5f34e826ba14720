#pragma once

#include "investigate/debug/expression.hpp"
#include "investigate/debug/sources.hpp"
#include "replay/buffers/buffer_types.hpp"
#include "replay/buffers/parameter_fields.hpp"

namespace ptxstep::debug {

/// A shared, local, constant or device variable.
struct NamedVariable {
  std::string name;  ///< The name in the source, not the mangled symbol.
  const ptx::VariableUse* use = nullptr;
  Value value;  ///< A local variable's address depends on the thread, and is left out.
};

/// The symbol table: maps the names that a user can type to values, and addresses back to names.
class Symbols final : public Names {
 public:
  Symbols(const Launch& launch, const Timeline& timeline, const Sources& sources,
          ViewChoices views);

  Expression find(std::string_view name) const override;
  /// A number in the range of shared memory's offsets is treated as a shared address.
  Value pointer_to(std::uint64_t address) const override;

  /// Returns a name such as "y[3]", or an empty string if the address has none.
  std::string name_at(std::uint64_t address) const;
  /// Formats a number. An address is followed by the name of what it points to.
  std::string format(const Value& number, char format) const;
  /// Adds a value to the value history, and returns its number, as in $1.
  std::size_t remember(const Value& value);

  const std::vector<ParameterField>& parameters() const { return parameters_; }
  const std::vector<NamedVariable>& variables() const { return variables_; }
  std::vector<std::string> all_names() const;
  std::optional<BufferOffset> buffer_at(std::uint64_t address) const;
  /// Returns the view that covers `place`. A buffer may have several views.
  const View& view_at(const BufferOffset& place) const;
  void set_view(std::size_t buffer, const View& view);

 private:
  void add_variable(const MappedInstruction& user, const Sources& sources);
  Value array_at(const BufferOffset& place) const;
  Expression find_parameter(std::string_view name) const;
  Expression find_variable(std::string_view name) const;
  Expression find_register(std::string_view name) const;
  Expression find_in_history(std::string_view name) const;

  const Launch& launch_;
  const Timeline& timeline_;
  AddressMap addresses_;
  ViewChoices choices_;
  std::vector<ParameterField> parameters_;
  std::vector<NamedVariable> variables_;
  std::vector<Value> history_;
  mutable std::map<std::size_t, std::vector<TypedView>> views_;
};

Value value_of(const Register& source, const ThreadView& thread);

}  // namespace ptxstep::debug
