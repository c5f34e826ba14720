#include "replay/cut/parameters.hpp"

#include <algorithm>

#include "harness/data/element.hpp"
#include "harness/launch/signature.hpp"
#include "replay/cut/data.hpp"

namespace ptxstep {
namespace {

/// A longer array is more likely text or tokens than a shape.
constexpr std::size_t max_dimensions = 4;

/// Names the array that holds the field, or is empty if there is none. In a capture, an array that
/// is indexed at run time appears only as words that the PTX does not load by name.
std::string array_around(const ParameterField& field, bool has_ptx) {
  if (field.name.ends_with(']')) {
    return field.name.substr(0, field.name.rfind('['));
  }
  return has_ptx && !field.is_known ? std::to_string(field.parameter) : "";
}

std::uint64_t magnitude_of(const Launch& launch, const ParameterField& field) {
  const std::uint32_t size = std::min(field.size, 8U);
  std::uint64_t bits = 0;
  std::memcpy(&bits, &launch.parameter_bytes[field.position], size);
  return std::min(bits, -bits & (UINT64_MAX >> (64 - 8 * size)));
}

}  // namespace

std::optional<ElementType> float_type_of(const ParameterField& field) {
  const std::optional<ElementType> type = parse_element_type(field.type);
  return type && !is_integer(*type) ? type : std::nullopt;
}

std::vector<ParameterField> payload_integers(const Launch& launch) {
  const std::uint64_t largest_size = std::max(
      addresses_of(launch).size(), launch.shape.grid.volume() * launch.shape.block.volume());
  const bool has_ptx = launch.code->has_ptx();
  const std::vector<ParameterField> fields = parameter_fields(launch);
  std::vector<ParameterField> payload;
  for (auto first = fields.begin(); first != fields.end();) {
    const std::string array = array_around(*first, has_ptx);
    const auto end = std::find_if(first + 1, fields.end(), [&](const ParameterField& field) {
      return array.empty() || array_around(field, has_ptx) != array;
    });
    const bool is_long_array = std::cmp_greater(end - first, max_dimensions);
    std::copy_if(first, end, std::back_inserter(payload), [&](const ParameterField& field) {
      const std::uint64_t magnitude = magnitude_of(launch, field);
      return field.type != "pointer" && !float_type_of(field) &&
             magnitude > (is_long_array ? 0 : largest_size);
    });
    first = end;
  }
  return payload;
}

Launch with_replaced_parameters(Launch launch, std::span<const ParameterField> fields,
                                std::byte byte) {
  std::vector<ByteRange> places;
  for (const ParameterField& field : fields) {
    std::ranges::fill(MutableByteSpan(launch.parameter_bytes).subspan(field.position, field.size),
                      byte);
    places.push_back({field.position, field.position + field.size});
  }
  return with_cut(std::move(launch), [&](Cut& cut) {
    cut.replaced_parameters = cut.replaced_parameters | RangeSet(std::move(places));
  });
}

std::vector<ParameterField> parameters_to_probe(const Launch& recorded) {
  const std::vector<ptx::ParameterUse> uses = parameter_uses(recorded);
  std::vector<ParameterField> fields = parameter_fields(recorded);
  std::erase_if(fields, [&](const ParameterField& field) {
    const bool is_loaded = std::ranges::any_of(uses, [&](const ptx::ParameterUse& use) {
      return use.offset == field.position && use.size != 0;
    });
    return !is_replaced_parameter(recorded, field.position) || (is_loaded && float_type_of(field));
  });
  return fields;
}

}  // namespace ptxstep
