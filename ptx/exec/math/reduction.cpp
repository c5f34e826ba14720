#include "ptx/exec/math/reduction.hpp"

#include <cmath>

#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/integer.hpp"

namespace ptxstep::ptx::math {
namespace {

/// In global memory the GPU's cache does the add. It flushes subnormal f32 values, and passes on an
/// f64 NaN unquieted.
std::uint64_t atomic_float_add(const Sources& in, Modes modes) {
  if (modes.space != Space::Global) {
    return float_add({in.b, in.a}, modes);
  }
  for (const std::uint64_t bits : {in.b, in.a}) {
    if (modes.type == Type::F64 && std::isnan(float_value(bits, Type::F64, false))) {
      return bits;
    }
  }
  modes.flush = modes.type == Type::F32;
  return float_add({in.a, in.b}, modes);
}

}  // namespace

std::uint64_t reduce(const Sources& in, const Modes& modes) {
  const auto a_is_less = [&] {
    return integer_value(in.a, modes.type) < integer_value(in.b, modes.type);
  };
  switch (modes.variant_as<Reduction>()) {
    case Reduction::Add:
      return is_float(modes.type) ? atomic_float_add(in, modes) : in.a + in.b;
    case Reduction::Minimum:
      if (is_float(modes.type)) {
        return float_minimum(in, {.type = modes.type});
      }
      return a_is_less() ? in.a : in.b;
    case Reduction::Maximum:
      if (is_float(modes.type)) {
        return float_maximum(in, {.type = modes.type});
      }
      return a_is_less() ? in.b : in.a;
    case Reduction::And:
      return in.a & in.b;
    case Reduction::Or:
      return in.a | in.b;
    case Reduction::Xor:
      return in.a ^ in.b;
    case Reduction::Increment:
      return in.a >= in.b ? 0 : in.a + 1;
    case Reduction::Decrement:
      return in.a == 0 || in.a > in.b ? in.b : in.a - 1;
    case Reduction::Exchange:
      return in.b;
    default:
      return in.a == in.b ? in.c : in.a;
  }
}

}  // namespace ptxstep::ptx::math
