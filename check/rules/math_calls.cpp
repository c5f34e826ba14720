#include "check/rules/math_calls.hpp"

namespace ptxstep::ptx {
namespace {

bool moves_parameter(const InstructionUses& uses, Category category) {
  return uses.is(category) && uses.has(Space::Parameter);
}

std::optional<ElementType> real_type_of(const Op& op) {
  const bool is_real = op.modes.type == Type::F32 || op.modes.type == Type::F64;
  return is_real && op.modes.count == 1 ? element_type_of(op.modes.type) : std::nullopt;
}

/// Returns the callee if it is in the math library, which never has line information, or else null.
const LoweredFunction* library_callee(const Definitions& definitions, const InstructionUses& call) {
  const LoweredKernel& kernel = definitions.kernel;
  const Op& op = definitions.op_of(call);
  const auto address =
      op.flow == Flow::Call ? definitions.constant_in(call, op.slots[0], 8) : std::nullopt;
  const auto found = address ? kernel.functions.find(*address) : kernel.functions.end();
  if (found == kernel.functions.end()) {
    return nullptr;
  }
  const LoweredFunction& callee = found->second;
  const bool has_no_lines = kernel.origins[kernel.ops[callee.entry].origin].line == 0 &&
                            definitions.origin_of(call).line != 0 && !callee.name.starts_with("_Z");
  return has_no_lines || callee.name.starts_with("__internal_") ? &callee : nullptr;
}

}  // namespace

MathCalls find_math_calls(const Definitions& definitions) {
  const std::vector<InstructionUses>& all = definitions.kernel.uses;
  MathCalls calls;
  for (std::size_t i = 0; i + 1 < all.size(); ++i) {
    if (!all[i].is(Opcode::Call) || !moves_parameter(all[i + 1], Category::Load)) {
      continue;
    }
    const LoweredFunction* callee = library_callee(definitions, all[i]);
    const auto type = real_type_of(definitions.op_of(all[i + 1]));
    if (callee == nullptr || !type) {
      continue;
    }
    MathCall call{callee->name.starts_with("__internal_") ? "" : callee->name, *type, {}, true};
    for (std::size_t j = i; j > 0 && moves_parameter(all[j - 1], Category::Store); --j) {
      const Op& store = definitions.op_of(all[j - 1]);
      if (const auto argument = real_type_of(store)) {
        call.arguments.insert(call.arguments.begin(), {store.slots[1], *argument});
      }
      call.has_constant_arguments =
          call.has_constant_arguments && definitions.constant_in(all[j - 1], store.slots[1], 4);
    }
    if (!call.arguments.empty()) {
      calls.emplace(&all[i + 1], std::move(call));
    }
  }
  add_inlined_math_calls(definitions, calls);
  return calls;
}

}  // namespace ptxstep::ptx
