#pragma once

#include <functional>
#include <string_view>

#include "investigate/debug/value.hpp"

namespace ptxstep::debug {

/// The thread and the instruction at which an expression is evaluated.
struct Scope {
  ThreadView thread;
  std::optional<std::uint32_t> instruction;
  /// Set during evaluation if the result may differ between the lanes of the warp.
  mutable bool depends_on_lane = false;
};

using Expression = std::function<Value(const Scope&)>;

/// Resolves the names and the untyped addresses in an expression.
class Names {
 public:
  virtual ~Names() = default;
  /// Throws InputError if there is no such name.
  virtual Expression find(std::string_view name) const = 0;
  /// Returns a pointer to `address`, with the type of the data that is there.
  virtual Value pointer_to(std::uint64_t address) const = 0;
};

/// Parses a C expression, with gdb's `@`. `names` must outlive the result. Throws InputError.
Expression parse_expression(std::string_view text, const Names& names);

inline Value evaluate(const Expression& expression, const Scope& scope) {
  return loaded(expression(scope), scope.thread);
}

inline Expression constant(const Value& value) {
  return [value](const Scope&) { return value; };
}

}  // namespace ptxstep::debug
