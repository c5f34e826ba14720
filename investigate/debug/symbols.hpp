#pragma once

#include "investigate/debug/expression.hpp"
#include "investigate/debug/sources.hpp"
#include "replay/buffers/buffer_types.hpp"
#include "replay/buffers/parameter_fields.hpp"

namespace ptxstep::debug {

/// A shared, local, constant or device variable.
struct NamedVariable {
  std::string name;  ///< As the source has it.
  const ptx::VariableUse* use = nullptr;
  Value value;  ///< A local one's address depends on the thread, and is left out.
};

/// The names that a user can give, and the way back from an address to a name.
class Symbols final : public Names {
 public:
  Symbols(const Launch& launch, const Timeline& timeline, const Sources& sources,
          ViewChoices views);

  Expression find(std::string_view name) const override;
  /// A number as small as a shared address is taken for one.
  Value pointer_to(std::uint64_t address) const override;

  /// "y[3]", or nothing.
  std::string name_at(std::uint64_t address) const;
  /// With the name of whatever it points to.
  std::string format(const Value& number, char format) const;
  /// Returns its number, as in $1.
  std::size_t remember(const Value& value);

  const std::vector<ParameterField>& parameters() const { return parameters_; }
  const std::vector<NamedVariable>& variables() const { return variables_; }
  std::vector<std::string> all_names() const;
  std::optional<BufferOffset> buffer_at(std::uint64_t address) const;
  /// The one of its buffer's views that holds a place.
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
