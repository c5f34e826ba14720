#include "replay/diff/prior_differences.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/launch/signature.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/buffers/parameter_fields.hpp"

namespace ptxstep {
namespace {

std::string field_text(const Launch& launch, const std::vector<ParameterField>& fields,
                       std::uint32_t position) {
  const auto field = std::ranges::find_if(
      fields, [&](const ParameterField& each) { return position < each.position + each.size; });
  if (field == fields.end()) {
    return "absent";
  }
  return field->target ? describe_target(launch, *field->target) : field->value;
}

/// Libraries leave host pointers in their structs, and those change with every run.
bool are_both_host_addresses(const Launch& a, const Launch& b, const ParameterField& field) {
  const std::uint64_t position = align_down(field.position, sizeof(DeviceAddress));
  const auto is_host_address = [&](const Launch& launch) {
    if (!fits_within(position, sizeof(DeviceAddress), launch.parameter_bytes.size())) {
      return false;
    }
    const DeviceAddress word{load<std::uint64_t>(launch.parameter_bytes, position)};
    return word.value >> 47 == 0 && word.value >> 44 >= 5 &&
           !AddressMap(launch.buffers).resolve(word);
  };
  return is_host_address(a) && is_host_address(b);
}

}  // namespace

std::optional<std::string> shape_difference(const LaunchShape& a, const LaunchShape& b) {
  std::vector<std::string> parts;
  const auto compare_part = [&](std::string_view name, const std::string& x, const std::string& y) {
    if (x != y) {
      parts.push_back(fmt::format("{} {} and {}", name, x, y));
    }
  };
  compare_part("grid", to_string(a.grid), to_string(b.grid));
  compare_part("block", to_string(a.block), to_string(b.block));
  compare_part("shared bytes", std::to_string(a.shared_bytes), std::to_string(b.shared_bytes));
  compare_part("cluster", to_string(a.cluster.value_or(Dim3{})),
               to_string(b.cluster.value_or(Dim3{})));
  compare_part("cooperative", a.cooperative ? "yes" : "no", b.cooperative ? "yes" : "no");
  return parts.empty() ? std::nullopt : std::optional(join(parts, ", "));
}

std::optional<std::string> parameter_difference(const Launch& a, const Launch& b,
                                                const BufferMatching& matching) {
  if (!std::ranges::equal(a.parameters, b.parameters, {}, &Parameter::size, &Parameter::size) ||
      a.parameter_bytes.size() != b.parameter_bytes.size()) {
    return fmt::format("{} in {}, and {} in {}", counted(a.parameters.size(), "parameter"),
                       counted(a.parameter_bytes.size(), "byte"), b.parameters.size(),
                       b.parameter_bytes.size());
  }
  Bytes bytes_b = b.parameter_bytes;
  matching.translate(a.parameter_bytes, bytes_b);
  if (bytes_b == a.parameter_bytes) {
    return std::nullopt;
  }
  const std::vector<ParameterField> fields_a = parameter_fields(a);
  const std::vector<ParameterField> fields_b = parameter_fields(b);
  const bool loads_are_known = !parameter_uses(a).empty();
  std::vector<std::string> parts;
  for (const ParameterField& field : fields_a) {
    const bool is_same =
        std::memcmp(&a.parameter_bytes[field.position], &bytes_b[field.position], field.size) == 0;
    if (!is_same &&
        (field.is_known || (!loads_are_known && !are_both_host_addresses(a, b, field)))) {
      parts.push_back(fmt::format("{} is {} and {}{}", field.name,
                                  field_text(a, fields_a, field.position),
                                  field_text(b, fields_b, field.position),
                                  field.is_known ? "" : ", unless that is padding"));
    }
  }
  constexpr std::size_t max_listed = 3;
  return parts.empty() ? std::nullopt : std::optional(join_at_most(parts, "; ", max_listed));
}

std::vector<bool> buffers_that_may_be_read(const Launch& launch) {
  const ptx::KernelUse* use =
      launch.code->has_ptx() ? ModuleFacts::of(launch.code)->use_of(launch.kernel) : nullptr;
  std::vector<bool> may_be_read;
  may_be_read.reserve(launch.buffers.size());
  for (const Buffer& buffer : launch.buffers) {
    // A spec's launch may hold buffers that it cannot reach; a captured one never does.
    may_be_read.push_back(
        use ? use->follows_other_pointers || use->variables.contains(buffer.symbol) : !buffer.type);
  }
  const std::vector<ptx::ParameterUse> uses = parameter_uses(launch);
  for (const ParameterPointer& pointer : parameter_pointers(launch)) {
    const auto loaded = std::ranges::find(uses, pointer.position, &ptx::ParameterUse::offset);
    if (loaded == uses.end() || !loaded->is_only_written) {
      may_be_read[pointer.target.buffer] = true;
    }
  }
  return may_be_read;
}

}  // namespace ptxstep
