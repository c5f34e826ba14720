#include "ptx/exec/math/reduction.hpp"

#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/integer.hpp"

namespace ptxstep::ptx::math {

std::uint64_t reduce(const Sources& in, const Modes& modes) {
  const auto a_is_less = [&] {
    return integer_value(in.a, modes.type) < integer_value(in.b, modes.type);
  };
  switch (modes.variant_as<Reduction>()) {
    case Reduction::Add:
      return is_float(modes.type) ? float_add({in.a, in.b}, modes) : in.a + in.b;
    case Reduction::Minimum:
      return a_is_less() ? in.a : in.b;
    case Reduction::Maximum:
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
