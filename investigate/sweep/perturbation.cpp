#include "investigate/sweep/perturbation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include <fmt/core.h>

#include "base/text.hpp"
#include "investigate/sweep/liberties.hpp"
#include "ptx/syntax/parser.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::sweep {
namespace {

// The random numbers depend on the thread and its count of draws, never on the kernel's values. So
// a seed's run and its negated run have opposite errors throughout.
constexpr std::string_view perturbation_prologue =
    " .reg .b32 %pert_state, %pert_bits, %pert_high; .reg .pred %pert_applies;"
    " .reg .f32 %pert_error_f32, %pert_size_f32, %pert_a_f32, %pert_b_f32;"
    " .reg .f64 %pert_error_f64, %pert_size_f64, %pert_a_f64, %pert_b_f64; .reg .b16 %pert_half;"
    " mov.u32 %pert_state, %ctaid.x; mov.u32 %pert_bits, %tid.x;"
    " mad.lo.u32 %pert_state, %pert_state, 1024, %pert_bits; mov.u32 %pert_bits, %tid.y;"
    " mad.lo.u32 %pert_state, %pert_state, 1021, %pert_bits; ";

using ptx::Type;

std::optional<Type> first_float_type(const ptx::Instruction& instruction) {
  for (const ptx::Modifier modifier : instruction.modifiers) {
    if (const auto type = type_named_by(modifier); type && is_float(*type)) {
      return type;
    }
  }
  return std::nullopt;
}

/// Returns half a unit in the last place, relative to the value.
double unit_roundoff(Type type) {
  if (type == Type::BF16 || type == Type::BF16x2) {
    return 0x1p-8;
  }
  if (type == Type::F16 || type == Type::F16x2) {
    return 0x1p-11;
  }
  return type == Type::F32 ? 0x1p-24 : 0x1p-53;
}

/// The relative error that the ISA allows an approximate instruction.
double approximation_bound(const ptx::Instruction& instruction, Type type) {
  if (type == Type::F64) {
    return instruction.has(ptx::Modifier::Ftz) ? 0x1p-20 : 0x1p-51;
  }
  if (type != Type::F32) {
    return 2 * unit_roundoff(type);
  }
  return instruction.is(ptx::Opcode::Tanh) ? 0x1p-11 : 0x1p-22;
}

void insert_names(const ptx::Operand& operand, std::set<std::string_view>& names) {
  names.insert(operand.name);
  for (const ptx::Operand& item : operand.items) {
    insert_names(item, names);
  }
}

/// The registers whose value may reach a sum that could be fused, here or after inlining.
std::set<std::string_view> registers_that_reach_sums(const ptx::Body& body) {
  std::set<std::string_view> names;
  for (std::size_t known = SIZE_MAX; known != names.size();) {
    known = names.size();
    for (const ptx::Instruction& each : body.instructions) {
      std::set<std::string_view> results;
      if (each.is(ptx::Opcode::Mov, ptx::Opcode::Neg, ptx::Opcode::Selp) &&
          !each.operands.empty()) {
        insert_names(each.operands.front(), results);
      }
      const bool leads_to_one =
          (!each.is(ptx::Opcode::Mul) && names_no_rounding(each)) ||
          (each.is(ptx::Opcode::St) &&
           (each.has(ptx::Space::Parameter) || each.has(ptx::Space::Local))) ||
          std::ranges::any_of(results,
                              [&](auto name) { return !name.empty() && names.contains(name); });
      for (std::size_t i = 1; leads_to_one && i < each.operands.size(); ++i) {
        insert_names(each.operands[i], names);
      }
    }
  }
  return names;
}

class Perturber {
 public:
  Perturber(const ptx::Module& module, const Perturbation& how) : module_(module), how_(how) {}

  std::string write(std::string_view kernel) {
    for (const ptx::Function* function : reachable_functions(module_, kernel)) {
      const std::uint32_t known = sites_;
      const ptx::Body body = ptx::parse_body(module_, *function);
      const std::set<std::string_view> summed = registers_that_reach_sums(body);
      for (const ptx::Instruction& instruction : body.instructions) {
        perturb(instruction, summed);
      }
      if (sites_ != known) {
        insertions_[position_of(function->body_text) + 1].insert(0, perturbation_prologue);
      }
    }
    std::string text;
    std::size_t copied = 0;
    for (const auto& [position, inserted] : insertions_) {
      text.append(*module_.text, copied, position - copied).append(inserted);
      copied = position;
    }
    return sites_ == 0 ? "" : text.append(*module_.text, copied);
  }

 private:
  /// An instruction whose result is to be perturbed.
  struct Site {
    Type type = Type::F32;
    std::string guard;
    std::vector<std::string> operands;

    bool is_wide() const { return type == Type::F32 || type == Type::F64; }
  };

  std::size_t position_of(std::string_view part) const {
    return static_cast<std::size_t>(part.data() - module_.text->data());
  }

  static Site site_of(const ptx::Instruction& instruction, Type type) {
    const std::string_view text = instruction.text;
    const std::string_view last = instruction.spellings.back();
    const auto start = static_cast<std::size_t>(instruction.mnemonic.data() - text.data());
    const auto end = static_cast<std::size_t>(last.data() - text.data()) + last.size();
    return {type, std::string(text.substr(0, start)), split_arguments(text.substr(end))};
  }

  /// Emits code that sets %pert_error_f32 and %pert_error_f64 to a random fraction of the bound, of
  /// either sign.
  std::string draw(double bound) {
    const double scale = (how_.is_negated ? -1 : 1) * bound * perturbation_gain * 0x1p-31;
    return fmt::format(
        " mad.lo.u32 %pert_state, %pert_state, 747796405, {};"
        " shr.u32 %pert_high, %pert_state, 15; xor.b32 %pert_bits, %pert_state, %pert_high;"
        " mul.lo.u32 %pert_bits, %pert_bits, 2246822519; shr.u32 %pert_high, %pert_bits, 13;"
        " xor.b32 %pert_bits, %pert_bits, %pert_high; mul.lo.u32 %pert_bits, %pert_bits, "
        "3266489917;"
        " cvt.rn.f64.s32 %pert_error_f64, %pert_bits;"
        " mul.rn.f64 %pert_error_f64, %pert_error_f64, 0d{:016X};"
        " cvt.rn.f32.f64 %pert_error_f32, %pert_error_f64;",
        (how_.seed * 0x9E3779B9U + ++sites_ * 0x85EBCA6BU) | 1U,
        std::bit_cast<std::uint64_t>(scale));
  }

  /// Emits code that adds a random fraction of %pert_size to `result`, if that size is finite.
  std::string add_error(const Site& site, const std::string& result, double bound) {
    return draw(bound) + fmt::format(
                             " testp.finite.{0} %pert_applies, %pert_size_{0};"
                             " selp.{0} %pert_size_{0}, %pert_size_{0}, 0.0, %pert_applies;"
                             " {1} fma.rn.{0} {2}, %pert_size_{0}, %pert_error_{0}, {2};",
                             name_of(site.type), site.guard, result);
  }

  std::string scale_result(const Site& site, const std::string& result, double bound) {
    if (site.is_wide()) {
      return fmt::format(" mov.{0} %pert_size_{0}, {1};", name_of(site.type), result) +
             add_error(site, result, bound);
    }
    const bool is_pair = site.type == Type::F16x2 || site.type == Type::BF16x2;
    return draw(bound) +
           fmt::format(
               " cvt.rn.{0}.f32 {1}, %pert_error_f32{2}; {3} fma.rn.{0} {4}, {4}, {1}, {4};",
               name_of(site.type), is_pair ? "%pert_bits" : "%pert_half",
               is_pair ? ", %pert_error_f32" : "", site.guard, result);
  }

  /// Emits code that sets %pert_size to the product, or to 0 if the product is exact, since fusing
  /// then changes nothing.
  static std::string measure_product(const Site& site) {
    return fmt::format(
        "mov.{0} %pert_a_{0}, {1}; mov.{0} %pert_b_{0}, {2};"
        " mul.rn.{0} %pert_size_{0}, %pert_a_{0}, %pert_b_{0};"
        " neg.{0} %pert_error_{0}, %pert_size_{0};"
        " fma.rn.{0} %pert_error_{0}, %pert_a_{0}, %pert_b_{0}, %pert_error_{0};"
        " setp.ne.{0} %pert_applies, %pert_error_{0}, 0.0;"
        " selp.{0} %pert_size_{0}, %pert_size_{0}, 0.0, %pert_applies; ",
        name_of(site.type), site.operands.at(1), site.operands.at(2));
  }

  std::string perturb_approximation(const ptx::Instruction& instruction, const Site& site) {
    const std::string& result = site.operands.front();
    if (site.type != Type::F32 ||
        !instruction.is(ptx::Opcode::Sin, ptx::Opcode::Cos, ptx::Opcode::Lg2)) {
      return scale_result(site, result, approximation_bound(instruction, site.type));
    }
    // The error bounds of sin, cos and lg2 are absolute near zero.
    return fmt::format(" abs.f32 %pert_size_f32, {}; max.f32 %pert_size_f32, %pert_size_f32, 1.0;",
                       result) +
           add_error(site, result, 0x1p-21);
  }

  /// Perturbs the running total, which a different order of atomics would round differently.
  std::string perturb_atomic(const ptx::Instruction& instruction, const Site& site) {
    std::string space;
    if (instruction.space != ptx::Space::Generic) {
      space = fmt::format(".{}{}", name_of(instruction.space),
                          instruction.reaches_cluster ? "::cluster" : "");
    }
    return draw(unit_roundoff(site.type)) +
           fmt::format(
               " {1} atom{2}.add.{0} %pert_size_{0}, {3}, 0.0;"
               " mul.rn.{0} %pert_size_{0}, %pert_size_{0}, %pert_error_{0};"
               " {1} red{2}.add.{0} {3}, %pert_size_{0}; ",
               name_of(site.type), site.guard, space,
               site.operands.at(instruction.is(ptx::Opcode::Atom) ? 1 : 0));
  }

  void perturb(const ptx::Instruction& instruction, const std::set<std::string_view>& summed) {
    const std::optional<Type> type = first_float_type(instruction);
    if (!type || instruction.operands.size() < 2 || instruction.has(ptx::Modifier::Sat)) {
      return;
    }
    const Site site = site_of(instruction, *type);
    const ptx::Opcode opcode = instruction.opcode;
    const bool is_product =
        (how_.products && opcode == ptx::Opcode::Mul && names_no_rounding(instruction) &&
         summed.contains(instruction.operands.front().name)) ||
        (how_.fused && opcode == ptx::Opcode::Fma &&
         instruction.rounding == Rounding::NearestEven && !instruction.has(ptx::Modifier::Relu));
    std::string before;
    std::string after;
    if (is_product && site.is_wide()) {
      before = measure_product(site);
      after = add_error(site, site.operands.front(), unit_roundoff(site.type));
    } else if (is_product) {
      after = scale_result(site, site.operands.front(), unit_roundoff(site.type));
    } else if (instruction.has(ptx::Modifier::Approx) || instruction.has(ptx::Modifier::Full)) {
      after = perturb_approximation(instruction, site);
    } else if (instruction.is(ptx::Category::Atomic) && instruction.has(ptx::Modifier::Add) &&
               site.is_wide() && !contains(instruction.text, "{") &&
               !instruction.has(ptx::Modifier::Async)) {
      before = perturb_atomic(instruction, site);
    } else if (how_.tensor_sums && type == Type::F32 && instruction.multiplies_matrices() &&
               !instruction.is(ptx::Opcode::Wgmma)) {
      for (const ptx::Operand& sum : instruction.operands.front().items) {
        after += scale_result(site, std::string(sum.name), 0x1p-21);
      }
    }
    insertions_[position_of(instruction.text)] += before;
    insertions_[position_of(instruction.text) + instruction.text.size() + 1] += after;
  }

  const ptx::Module& module_;
  const Perturbation& how_;
  std::map<std::size_t, std::string> insertions_;
  std::uint32_t sites_ = 0;
};

}  // namespace

std::string perturb_ptx(const ptx::Module& module, std::string_view kernel,
                        const Perturbation& perturbation) {
  return Perturber(module, perturbation).write(kernel);
}

}  // namespace ptxstep::sweep
