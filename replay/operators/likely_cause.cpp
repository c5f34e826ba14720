#include "replay/operators/likely_cause.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "replay/diff/code_difference.hpp"
#include "replay/diff/prior_differences.hpp"
#include "replay/operators/operator_kinds.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

bool has_kernel_named(const LoadedOperator& side, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(side.launches, [&](const RecordedLaunch& recorded) {
    const std::string name = to_lower(recorded.launch.kernel);
    return std::ranges::any_of(words, [&](std::string_view word) { return contains(name, word); });
  });
}

bool uses_tf32(const LoadedOperator& side) {
  return has_kernel_named(side, {"tf32", "tensorop_s1688gemm"});
}

bool splits_its_sums(const LoadedOperator& side) {
  return has_kernel_named(side, {"splitk", "split_k", "splitkv"});
}

std::set<std::string> templates_of(const LoadedOperator& side) {
  std::set<std::string> names;
  for (const RecordedLaunch& recorded : side.launches) {
    names.insert(parse_kernel_name(recorded.launch.kernel).scoped);
  }
  return names;
}

/// Returns the first answer that `describe` gives for two corresponding launches.
template <typename Describe>
std::optional<std::string> first_launch_difference(const LoadedOperator& a, const LoadedOperator& b,
                                                   const Describe& describe) {
  for (std::size_t i = 0; i < a.launches.size(); ++i) {
    if (auto difference = describe(a.launches[i].launch, b.launches[i].launch)) {
      return difference;
    }
  }
  return std::nullopt;
}

/// Without structs there is no padding, so every byte that differs is an argument's.
bool has_only_plain_parameters(const LoadedOperator& side) {
  return std::ranges::all_of(side.launches, [](const RecordedLaunch& recorded) {
    return recorded.launch.code->has_ptx() &&
           std::ranges::all_of(recorded.launch.parameters,
                               [](const Parameter& parameter) { return parameter.size <= 8; });
  });
}

LikelyCause cause_with_other_kernels(const LoadedOperator& a, const LoadedOperator& b,
                                     const BufferReport& output) {
  if (!is_within_rounding(output)) {
    return {"algorithm", "another algorithm, since the kernels differ"};
  }
  if (uses_tf32(a) != uses_tf32(b) && size_of(component_type(output.typed.view.type)) == 4) {
    return {"tf32", fmt::format("TF32, which only {} uses: it rounds the factors to 11 bits",
                                (uses_tf32(a) ? a : b).snapshot.name())};
  }
  if (splits_its_sums(a) != splits_its_sums(b)) {
    return {"reduction-order", fmt::format("the order of a reduction, which only {} splits up",
                                           (splits_its_sums(a) ? a : b).snapshot.name())};
  }
  if (templates_of(a) == templates_of(b) && has_kernel_named(a, {"reduce", "softmax", "norm"})) {
    return {"reduction-order", "the order of a reduction, since its kernel is tuned differently"};
  }
  return {"algorithm", "another algorithm: the kernels differ, and may sum in another order"};
}

std::string name_architecture(const DeviceInfo& device) {
  if (device.kind == "gpu") {
    return fmt::format("sm_{}", device.architecture);
  }
  return device.architecture != 0 ? fmt::format("the CPU as sm_{}", device.architecture)
                                  : "the CPU";
}

/// Triton makes other PTX for each architecture, from one source.
bool have_same_listings(const LoadedOperator& a, const LoadedOperator& b) {
  return std::ranges::equal(a.launches, b.launches, [](const auto& x, const auto& y) {
    return !x.launch.code->listings.empty() &&
           std::ranges::equal(x.launch.code->listings, y.launch.code->listings, {},
                              &SourceFile::text, &SourceFile::text);
  });
}

LikelyCause cause_with_same_kernels(const LoadedOperator& a, const LoadedOperator& b,
                                    const BufferReport& output, bool is_part) {
  const DeviceInfo& device_a = a.snapshot.origin().device;
  const DeviceInfo& device_b = b.snapshot.origin().device;
  const bool devices_differ = name_architecture(device_a) != name_architecture(device_b);
  const auto code = first_launch_difference(a, b, [&](const Launch& x, const Launch& y) {
    return code_difference(x, device_a, y, device_b);
  });
  if (code && !(devices_differ && have_same_listings(a, b))) {
    return {"code", fmt::format("other code under the same name ({})", *code)};
  }
  const auto shape = first_launch_difference(
      a, b, [](const Launch& x, const Launch& y) { return shape_difference(x.shape, y.shape); });
  const auto parameters = first_launch_difference(a, b, [](const Launch& x, const Launch& y) {
    return parameter_difference(x, y, BufferMatching(x, y));
  });
  // With other rows, the sizes among the parameters are bound to differ.
  if (parameters && !is_part && has_only_plain_parameters(a)) {
    return {"parameters", fmt::format("a scalar argument ({})", *parameters)};
  }
  if (!is_within_rounding(output)) {
    return {"undetermined", "not known, since the kernels are the same"};
  }
  if (adds_with_atomics(a.run.name)) {
    return {"atomics", "the order of this operator's atomic additions"};
  }
  if (shape) {
    return {"reduction-order",
            fmt::format("the order of a reduction, since the work is divided differently ({})",
                        *shape)};
  }
  if (devices_differ) {
    return {"architecture", fmt::format("rounding, which may differ between {} and {}",
                                        name_architecture(device_a), name_architecture(device_b))};
  }
  if (!parameters) {
    return {"atomics", "the order of atomics, since the code and its parameters are the same"};
  }
  return {"undetermined",
          "the order of atomics or a scalar argument, since the kernels are the same"};
}

}  // namespace

bool launch_same_kernels(const LoadedOperator& a, const LoadedOperator& b) {
  const auto kernel_of = [](const RecordedLaunch& recorded) { return recorded.launch.kernel; };
  return std::ranges::equal(a.launches, b.launches, {}, kernel_of, kernel_of);
}

bool is_within_rounding(const BufferReport& output) {
  const ElementType type = component_type(output.typed.view.type);
  // These allow a few roundings of the greatest element. An f32 product may have been TF32's.
  double allowed = 0x1p-2;
  if (size_of(type) == 2) {
    allowed = 0x1p-4;
  } else if (size_of(type) == 4) {
    allowed = 0x1p-7;
  } else if (size_of(type) == 8) {
    allowed = 0x1p-30;
  }
  const Comparison& figures = output.comparison;
  const bool same_specials =
      figures.nans_a == figures.nans_b && figures.infinities_a == figures.infinities_b;
  // A norm is infinite or NaN if both sides hold such values, and then sets no scale.
  return !is_integer(type) && same_specials &&
         !(figures.max_absolute > allowed * std::max(figures.norm_a, figures.norm_b));
}

LikelyCause find_likely_cause(const LoadedOperator& a, const LoadedOperator& b,
                              const BufferReport& output, bool is_part) {
  LikelyCause cause = launch_same_kernels(a, b) ? cause_with_same_kernels(a, b, output, is_part)
                                                : cause_with_other_kernels(a, b, output);
  if (!is_within_rounding(output) && !is_among(cause.name, {"code", "parameters"})) {
    cause.text += fmt::format(
        "; the difference is more than rounding gives, so look too for {}other scalar arguments or "
        "random numbers, which are not recorded, and for a bug",
        is_part ? "a step that mixes the rows of a batch, for " : "");
  }
  return cause;
}

}  // namespace ptxstep
