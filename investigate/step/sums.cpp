// The part of alignment.hpp that takes a sum of floats apart into its terms.

#include <algorithm>
#include <bit>

#include "investigate/step/alignment.hpp"

namespace ptxstep {
namespace {

class FlatSum {
 public:
  FlatSum(Timeline& side, ValueRef value)
      : side_(side),
        thread_(value.event.thread),
        type_(side.site(value.event).type_of_value(value.index)),
        sign_bit_(1ULL << (8 * ptx::width_of(type_) - 1)) {
    order_ = add(side.results(value.event)[value.index], 0);
    std::ranges::sort(terms_);
  }

  bool is_reordering_of(const FlatSum& other) const {
    return terms_ == other.terms_ && order_ != other.order_;
  }

 private:
  /// A term's sign, and the magnitudes of its factors. The first is 0 if the term is not a product.
  using Term = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;

  /// `add_term`, `bracket` and `add` return a hash of how the terms are grouped, or 0 for no terms.
  std::uint64_t add_term(std::uint64_t x, std::uint64_t y, std::uint64_t sign) {
    const std::uint64_t low = std::min(x & ~sign_bit_, y & ~sign_bit_);
    const std::uint64_t high = std::max(x & ~sign_bit_, y & ~sign_bit_);
    if (high == 0) {
      return 0;
    }
    terms_.emplace_back((x ^ y ^ sign) & sign_bit_, low, high);
    return mixed(mixed(low) + high);
  }

  static std::uint64_t bracket(std::uint64_t x, std::uint64_t y) {
    return x == 0 || y == 0 ? x + y : mixed(x + y);
  }

  std::uint64_t add(ptx::TracedValue value, std::uint64_t sign) {
    constexpr std::size_t max_steps = 1024;
    value = original_of(side_, thread_, value);
    const EventRef at{thread_, value.producer};
    if (value.producer == ptx::no_event || ++steps_ > max_steps ||
        side_.site(at).role != ptx::Role::Compute || side_.site(at).type_of_value(0) != type_) {
      return add_term(0, value.bits, sign);
    }
    const ptx::TraceSite& site = side_.site(at);
    const auto inputs = side_.inputs(at);
    if (site.is(ptx::Opcode::Mul)) {
      return add_term(inputs[0].bits, inputs[1].bits, sign);
    }
    if (site.is(ptx::Opcode::Fma, ptx::Opcode::Mad)) {
      const std::uint64_t product = add_term(inputs[0].bits, inputs[1].bits, sign);
      return bracket(product, add(inputs[2], sign));
    }
    if (site.is(ptx::Opcode::Add, ptx::Opcode::Sub)) {
      const std::uint64_t first = add(inputs[0], sign);
      return bracket(first, add(inputs[1], site.is(ptx::Opcode::Sub) ? sign ^ sign_bit_ : sign));
    }
    return site.is(ptx::Opcode::Neg) ? add(inputs[0], sign ^ sign_bit_)
                                     : add_term(0, value.bits, sign);
  }

  static std::uint64_t mixed(std::uint64_t x) {
    return std::rotl((x + 1) * 0x9E3779B97F4A7C15, 29);
  }

  Timeline& side_;
  std::uint64_t thread_;
  ptx::Type type_;
  std::uint64_t sign_bit_;
  std::vector<Term> terms_;
  std::uint64_t order_ = 0;
  std::size_t steps_ = 0;
};

}  // namespace

bool is_reordered_sum(Pairing& sides, ValueRef a, ValueRef b) {
  const ptx::Type type = sides.a.site(a.event).type_of_value(a.index);
  return ptx::is_float(type) && type == sides.b.site(b.event).type_of_value(b.index) &&
         FlatSum(sides.a, a).is_reordering_of(FlatSum(sides.b, b));
}

}  // namespace ptxstep
