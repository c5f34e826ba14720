#include "harness/launch/nan_detector.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/data/element.hpp"
#include "harness/launch/pointer_types.hpp"
#include "ptx/container/image.hpp"
#include "ptx/container/machine_code.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// Libraries' kernels have no PTX, but their names mention the types that they work on.
std::vector<ElementType> types_named_in(const std::string& kernel) {
  std::string name = to_lower(parse_kernel_name(kernel).signature);
  constexpr std::array<std::pair<std::string_view, ElementType>, 9> words{
      {{"bfloat16", ElementType::BF16},
       {"bf16", ElementType::BF16},
       {"half", ElementType::F16},
       {"f16", ElementType::F16},
       {"float", ElementType::F32},
       {"f32", ElementType::F32},
       {"sgemm", ElementType::F32},
       {"double", ElementType::F64},
       {"f64", ElementType::F64}}};
  std::vector<ElementType> types;
  for (const auto& [word, type] : words) {
    if (contains(name, word)) {
      types.push_back(type);
      name = without(name, word);
    }
  }
  return types.empty() ? std::vector{ElementType::F32, ElementType::BF16, ElementType::F16} : types;
}

/// Whether the bits are one of the few NaNs that arithmetic and libraries produce. Other data
/// seldom matches these by chance.
bool is_usual_nan(ElementType type, ByteSpan bytes) {
  if (size_of(type) == 2) {
    const auto bits = load<std::uint16_t>(bytes);
    return bits == 0x7FFF || bits == (type == ElementType::BF16 ? 0x7FC0 : 0x7E00);
  }
  if (size_of(type) == 4) {
    const auto bits = load<std::uint32_t>(bytes);
    return bits == 0x7FFFFFFF || (bits & 0x7FFFFFFFU) == 0x7FC00000;
  }
  return size_of(type) == 8 && (load<std::uint64_t>(bytes) << 1) == 0xFFF0'0000'0000'0000;
}

/// Guesses whether the data near `around` is 16-bit floats: the low half of an f32 is nearly
/// random, but a 16-bit float has a plausible exponent.
bool looks_like_halves(ByteSpan page, std::size_t around) {
  const std::size_t begin = align_down(around, 512);
  std::size_t odd = 0;
  std::size_t count = 0;
  for (std::size_t at = begin; at + 2 <= std::min(page.size(), begin + 512); at += 4, ++count) {
    const unsigned exponent = (load<std::uint16_t>(page, at) >> 7U) & 0xFFU;
    odd += (exponent != 0 && exponent < 40) || (exponent > 170 && exponent < 0xFC) ? 1 : 0;
  }
  return odd * 10 <= count;
}

struct NanSearch {
  ElementType type = ElementType::F32;
  bool is_guess = false;
  bool seeks_infinity = false;

  bool is_nan_at(ByteSpan page, std::size_t at) const {
    const ByteSpan element = page.subspan(at, size_of(type));
    if (seeks_infinity) {
      return std::isinf(decode_element(type, element).real()) &&
             (!is_guess || size_of(type) != 2 || looks_like_halves(page, at));
    }
    if (!is_guess) {
      return std::isnan(decode_element(type, element).real());
    }
    return is_usual_nan(type, element) && (size_of(type) != 2 || looks_like_halves(page, at));
  }
};

/// The stretch of a buffer from one of the kernel's pointers to the next.
struct TypedStretch {
  std::size_t buffer = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::vector<NanSearch> searches;
  std::string_view decided_by;
};

std::string_view source_of_type(TypeOrigin origin) {
  if (origin == TypeOrigin::Tensor) {
    return "the tensor's own";
  }
  return origin == TypeOrigin::Ptx ? "from the PTX" : "from the kernel's signature";
}

/// Returns "x[3]" for the finding's index into the buffer, and moves the finding to the tensor that
/// holds that element, if one does.
std::string name_found_value(Finding& finding, const Launch& launch, const Buffer& buffer,
                             std::uint64_t size) {
  const auto index = static_cast<std::uint64_t>(finding.index.value_or(0));
  return locate_element(finding, launch, buffer, buffer.address + index * size)
      .value_or(fmt::format("{}[{}]", buffer.name, index));
}

std::vector<TypedStretch> float_stretches(const Launch& launch) {
  const std::vector<ElementType> named = types_named_in(launch.kernel);
  std::vector<TypedStretch> stretches;
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    if (is_margin(launch.buffers[i])) {
      continue;
    }
    std::map<std::uint64_t, InferredType> types = types_in_use(launch, i);
    if (types.empty()) {
      types[0] = {};
    }
    for (auto each = types.begin(); each != types.end(); ++each) {
      const auto next = std::next(each);
      TypedStretch stretch{i, each == types.begin() ? 0 : each->first,
                           next == types.end() ? launch.buffers[i].size() : next->first};
      if (each->second.origin == TypeOrigin::Guess) {
        stretch.decided_by = "a guess from the kernel's name and the data";
        std::ranges::transform(named, std::back_inserter(stretch.searches),
                               [](ElementType type) { return NanSearch{type, true}; });
      } else if (!is_integer(each->second.type)) {
        stretch.decided_by = source_of_type(each->second.origin);
        stretch.searches.push_back({component_type(each->second.type)});
      }
      stretches.push_back(std::move(stretch));
    }
  }
  return stretches;
}

/// Adds the NaNs in a stretch of `now` that `before` does not have in the same place.
void count_nans(const TypedStretch& stretch, const NanSearch& search, const Blob& before,
                const Blob& now, Finding& finding) {
  const std::size_t size = size_of(search.type);
  for (const std::uint64_t index : differing_pages(before, now)) {
    const std::uint64_t start = index * page_size;
    if (start >= stretch.end || start + page_size <= stretch.begin) {
      continue;
    }
    const Bytes old_page = before.read_page(index);
    const Bytes page = now.read_page(index);
    const std::uint64_t end = std::min<std::uint64_t>(page.size(), stretch.end - start);
    for (std::size_t at = align_up(std::max(start, stretch.begin) - start, size); at + size <= end;
         at += size) {
      // Every NaN that is looked for has these bits of its top byte set.
      if ((page[at + size - 1] & std::byte{0x7C}) == std::byte{0x7C} &&
          search.is_nan_at(page, at) && !search.is_nan_at(old_page, at)) {
        finding.index = finding.index.value_or(static_cast<std::int64_t>((start + at) / size));
        finding.count = finding.count.value_or(0) + 1;
      }
    }
  }
}

/// The first parameter that is the NaN or the infinity that a program would write, as for a fill.
std::optional<std::string> search_scalars(const Launch& launch, ElementType type,
                                          bool seeks_infinity) {
  for (std::size_t i = 0; i < launch.parameters.size(); ++i) {
    const ByteSpan bytes = launch.bytes_of(launch.parameters[i]);
    for (const ElementType each : {type, ElementType::F32, ElementType::F64}) {
      // Other NaNs have the bits of integers such as -1 and the greatest one.
      if (bytes.size() == size_of(each) && bytes.size() > 1 && bytes[0] != std::byte{0xFF} &&
          NanSearch{each, !seeks_infinity && bytes.size() > 2, seeks_infinity}.is_nan_at(bytes,
                                                                                         0)) {
        return fmt::format("parameter {}", i);
      }
    }
  }
  return std::nullopt;
}

/// Searches the inputs up to `reach` bytes past each pointer. Returns the first match as "x[3]".
std::optional<std::string> search_inputs(const Launch& launch,
                                         const std::vector<TypedStretch>& stretches,
                                         std::uint64_t reach, bool seeks_infinity) {
  const std::vector<ptx::ParameterUse> uses = parameter_uses(launch);
  for (const ParameterPointer& pointer : parameter_pointers(launch)) {
    const auto use = std::ranges::find(uses, pointer.position, &ptx::ParameterUse::offset);
    const Buffer& buffer = launch.buffers[pointer.target.buffer];
    const std::vector<const Tensor*> tensors = tensors_in(launch, buffer);
    const auto tensor =
        std::ranges::find(tensors, buffer.address + pointer.target.offset, &Tensor::address);
    // A tensor says how far the pointer reaches.
    const ByteRange extent = tensor != tensors.end() ? (*tensor)->extent() : ByteRange();
    const std::uint64_t offset =
        extent.is_empty() ? pointer.target.offset : extent.begin - buffer.address.value;
    const std::uint64_t length = extent.is_empty() ? reach : extent.size();
    for (TypedStretch stretch : stretches) {
      if (stretch.buffer != pointer.target.buffer || offset < stretch.begin ||
          (use != uses.end() && use->is_only_written) ||
          (tensor != tensors.end() && (*tensor)->role == TensorRole::Output &&
           is_one_kernel(*launch.op))) {
        continue;
      }
      stretch.begin = offset;
      stretch.end = offset + std::min(stretch.end - std::min(offset, stretch.end), length);
      const Blob& contents = launch.buffers[stretch.buffer].contents;
      Finding found;
      for (const NanSearch& search : stretch.searches) {
        count_nans(stretch, {search.type, true, seeks_infinity}, Blob(contents.size()), contents,
                   found);
        if (found.count) {
          return name_found_value(found, launch, launch.buffers[stretch.buffer],
                                  size_of(search.type));
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_integer_like_a_nan(const Launch& launch, ByteSpan value) {
  if (std::ranges::any_of(value, [](std::byte each) { return each != std::byte{0xFF}; })) {
    return false;
  }
  // The build for any GPU shows whether the kernel computes with floats.
  for (Bytes& cubin : ptx::cubins_in(launch.code->binary.read_all(), default_architecture)) {
    if (const auto code = ptx::MachineCode::of(std::move(cubin), launch.kernel)) {
      return !code->has_float_arithmetic();
    }
  }
  return false;
}

std::optional<WrittenNan> find_written_nan(const Launch& launch, const Outcome& outcome,
                                           NonFinite sought) {
  const bool seeks_infinity = sought == NonFinite::Infinity;
  const std::vector<TypedStretch> stretches =
      outcome.changed.empty() ? std::vector<TypedStretch>{} : float_stretches(launch);
  for (const TypedStretch& stretch : stretches) {
    const Buffer& buffer = launch.buffers[stretch.buffer];
    const Blob& after = outcome.contents_after(launch, stretch.buffer);
    for (NanSearch search : stretch.searches) {
      search.seeks_infinity = seeks_infinity;
      Finding finding{.kind = FindingKind::Nan,
                      .buffer = buffer.name,
                      .cause = seeks_infinity ? infinity_cause : ""};
      count_nans(stretch, search, buffer.contents, after, finding);
      const std::uint64_t size = size_of(search.type);
      const std::uint64_t offset = static_cast<std::uint64_t>(finding.index.value_or(0)) * size;
      if (!finding.count || is_integer_like_a_nan(launch, after.read(offset, size))) {
        continue;
      }
      // A memory pool's block holds other arrays too, so an input NaN counts as inherited only
      // within about as many bytes of a pointer as the launch wrote.
      const std::uint64_t reach = differing_pages(buffer.contents, after).size() * page_size;
      auto near = search_scalars(launch, search.type, seeks_infinity);
      near = near ? near : search_inputs(launch, stretches, reach, seeks_infinity);
      std::string inputs = "inputs that held none";
      if (near) {
        inputs = fmt::format("inputs that held one already, at {}", *near);
      } else if (const auto far = search_inputs(launch, stretches, UINT64_MAX, seeks_infinity)) {
        inputs = fmt::format("inputs that held none, unless they extend to {}", *far);
      } else if (const auto infinity = search_inputs(launch, stretches, reach, true)) {
        inputs = fmt::format(
            "inputs that held none, but an infinity at {}, which an earlier launch may have made",
            *infinity);
      }
      const DeviceAddress first = buffer.address + offset;
      const std::string element = name_found_value(finding, launch, buffer, size);
      finding.message =
          fmt::format("it wrote {}, first at {}, from {}; the type is {}, {}",
                      seeks_infinity ? counted(*finding.count, "infinity", "infinities")
                                     : counted(*finding.count, "NaN"),
                      element, inputs, to_string(search.type), stretch.decided_by);
      return WrittenNan{finding, near.has_value(), {first.value, first.value + size}};
    }
  }
  return std::nullopt;
}

}  // namespace ptxstep
