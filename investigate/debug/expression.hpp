#pragma once

#include <functional>
#include <string_view>

#include "investigate/debug/value.hpp"

namespace ptxstep::debug {

/// Whose registers an expression means, and in which function.
struct Scope {
  ThreadView thread;
  std::optional<std::uint32_t> instruction;
  /// Set by whatever another lane of the warp might find otherwise.
  mutable bool depends_on_lane = false;
};

using Expression = std::function<Value(const Scope&)>;

/// What the names and the bare addresses in an expression stand for.
class Names {
 public:
  virtual ~Names() = default;
  /// Throws InputError if there is no such name.
  virtual Expression find(std::string_view name) const = 0;
  /// A pointer with the type of whatever lies at an address.
  virtual Value pointer_to(std::uint64_t address) const = 0;
};

/// Reads an expression of C, with gdb's `@`. `names` must outlive it. Throws InputError.
Expression parse_expression(std::string_view text, const Names& names);

inline Value evaluate(const Expression& expression, const Scope& scope) {
  return loaded(expression(scope), scope.thread);
}

inline Expression constant(const Value& value) {
  return [value](const Scope&) { return value; };
}

}  // namespace ptxstep::debug
