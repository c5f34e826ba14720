#include "ptx/exec/async/tensor_map.hpp"

#include <algorithm>

#include "ptx/exec/async/transfer.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

/// A bit field in one of a map's 32-bit words.
struct MapBits {
  std::uint32_t word = 0;
  std::uint32_t shift = 0;
  std::uint32_t count = 32;

  std::uint32_t mask() const { return UINT32_MAX >> (32 - count) << shift; }
};

// Ranks, sizes, steps and counts are stored minus one, and pitches in units of 16 bytes.
namespace map_layout {
constexpr MapBits address_low{0};
constexpr MapBits address_high{1};
constexpr MapBits im2col{2, 0, 1};
constexpr MapBits rank{2, 4, 3};
constexpr MapBits element{2, 7, 4};
constexpr MapBits interleave{2, 11, 2};
constexpr MapBits swizzle{2, 13, 2};
constexpr MapBits fill{2, 15, 1};
constexpr MapBits tf32{2, 16, 1};
constexpr MapBits cleared_with_swizzle{2, 22, 1};
constexpr MapBits pixels{15, 0, 10};
constexpr MapBits pitch_low(std::uint32_t i) { return {3 + i}; }
constexpr MapBits pitch_high(std::uint32_t i) { return {7, 4 * i, 4}; }
constexpr MapBits size(std::uint32_t i) { return {8 + i}; }
constexpr MapBits step(std::uint32_t i) { return {13, 3 * i, 3}; }
constexpr MapBits box(std::uint32_t i) { return {13 + (i + 3) / 4, (i + 3) % 4 * 8, 8}; }
constexpr MapBits lower_corners{14, 0, 16};
constexpr MapBits upper_corners{14, 16, 16};

/// Fields that change no result: L2 promotion, a flag that CUTLASS sometimes clears, and two words
/// that the driver fills in and that a map made on the device lacks.
constexpr std::array<MapBits, 4> hints{{{2, 17, 2}, {2, 21, 1}, {16}, {18}}};

constexpr std::array elements{Type::U8,  Type::U16, Type::U32, Type::S32, Type::U64, Type::S64,
                              Type::F16, Type::F32, Type::F32, Type::F64, Type::BF16};
constexpr std::uint32_t f32_element = 7;
constexpr std::uint32_t flushed_f32_element = 8;
}  // namespace map_layout

/// Clears each field as it is read, so that any bits left over belong to unknown fields.
class MapReader {
 public:
  explicit MapReader(const std::byte* bytes) { std::memcpy(words_.data(), bytes, sizeof(words_)); }

  std::uint32_t take(MapBits bits) {
    const std::uint32_t value = (words_.at(bits.word) & bits.mask()) >> bits.shift;
    words_.at(bits.word) &= ~bits.mask();
    return value;
  }
  std::uint64_t take(MapBits low, MapBits high) {
    return take(low) | std::uint64_t{take(high)} << 32;
  }
  bool has_more() const {
    return std::ranges::any_of(words_, [](std::uint32_t word) { return word != 0; });
  }

 private:
  std::array<std::uint32_t, tensor_map_bytes / 4> words_{};
};

/// The dimensions between the channels and the images share 16 bits equally.
PerDimension<std::int64_t> unpack_corner(std::uint32_t packed, std::uint32_t rank) {
  PerDimension<std::int64_t> corner{};
  for (std::uint32_t i = 1; i + 1 < rank; ++i) {
    const std::uint32_t bits = 16 / (rank - 2);
    corner.at(i) = static_cast<std::int32_t>(packed << (32 - i * bits)) >> (32 - bits);
  }
  return corner;
}

void take_tensor_shape(MapReader& reader, TensorMap& map) {
  map.pitches[0] = width_of(map.element);
  for (std::uint32_t i = 0; i < largest_tensor_rank; ++i) {
    map.sizes[i] = std::int64_t{reader.take(map_layout::size(i))} + 1;
    map.steps[i] = reader.take(map_layout::step(i)) + 1;
    if (i == 0 || !map.is_im2col) {
      map.box[i] = reader.take(map_layout::box(i)) + 1;
    }
    if (i != 0) {
      map.pitches[i] =
          16 * reader.take(map_layout::pitch_low(i - 1), map_layout::pitch_high(i - 1));
    }
  }
  if (map.is_im2col) {
    map.pixels = reader.take(map_layout::pixels) + 1;
    map.lower_corner = unpack_corner(reader.take(map_layout::lower_corners), map.rank);
    map.upper_corner = unpack_corner(reader.take(map_layout::upper_corners), map.rank);
  }
}

bool has_valid_layout(const TensorMap& map) {
  if (map.interleave_bytes == 0) {
    return map.swizzle_bits == 0 || map.box[0] * map.pitches[0] <= bulk_piece_bytes
                                                                       << map.swizzle_bits;
  }
  return map.rank >= 3 &&
         (map.interleave_bytes == 16 || (map.interleave_bytes == 32 && map.swizzle_bits == 1));
}

[[noreturn]] void refuse_tensor_map(const Site& site, std::string_view what) {
  refuse_at(site, fmt::format("the CPU cannot use a tensor map with {}", what));
}

}  // namespace

TensorMap decode_tensor_map(const std::byte* bytes, std::string& problem) {
  MapReader reader(bytes);
  TensorMap map;
  map.address = reader.take(map_layout::address_low, map_layout::address_high);
  map.is_im2col = reader.take(map_layout::im2col) != 0;
  map.rank = reader.take(map_layout::rank) + 1;
  map.swizzle_bits = reader.take(map_layout::swizzle);
  map.fills_with_nan = reader.take(map_layout::fill) != 0;
  map.rounds_to_tf32 = reader.take(map_layout::tf32) != 0;
  const std::uint32_t element = reader.take(map_layout::element);
  if (element >= map_layout::elements.size() || map.rank > largest_tensor_rank) {
    problem = "an unknown element type or rank";
    return map;
  }
  map.element = map_layout::elements.at(element);
  map.flushes = element == map_layout::flushed_f32_element;
  take_tensor_shape(reader, map);
  map.interleave_bytes = 16 * reader.take(map_layout::interleave);
  for (const MapBits hint : map_layout::hints) {
    reader.take(hint);
  }
  if (reader.has_more()) {
    problem = "bits set whose meaning is not known";
    return map;
  }
  const std::uint64_t row_bytes = map.box[0] * map.pitches[0];
  if (row_bytes % bulk_piece_bytes != 0 || !has_valid_layout(map) ||
      (map.rounds_to_tf32 && map.element != Type::F32) ||
      (map.fills_with_nan && !is_float(map.element))) {
    problem = "fields that the driver would not accept together";
    return map;
  }
  if (map.is_im2col && map.interleave_bytes != 0 && row_bytes != map.interleave_bytes) {
    problem = "im2col pixels that are not one slice of its interleaved channels";
    return map;
  }
  return map;
}

TensorMap read_tensor_map(const Site& site, std::uint64_t address) {
  // A GPU aligns parameters within a constant bank, and the first is not at the bank's start. So a
  // map's offset among the parameters need not be a multiple of 64.
  const std::uint32_t alignment = space_at(address) == Space::Parameter ? 16 : 64;
  std::string problem;
  const TensorMap map = decode_tensor_map(
      locate_range(site, {AccessKind::Load, Space::Generic, alignment}, address, tensor_map_bytes),
      problem);
  if (!problem.empty()) {
    refuse_tensor_map(site, problem);
  }
  return map;
}

void replace_tensor_field(const Site& site, Space space, std::uint64_t address, TensorField field,
                          std::uint32_t dimension, std::uint64_t value) {
  const auto put = [&](MapBits bits, std::uint64_t contents) {
    const std::uint64_t at = address + std::uint64_t{4} * bits.word;
    const std::uint32_t kept =
        bits.count == 32
            ? 0
            : read_unaligned<std::uint32_t>(locate(site, {AccessKind::Load, space, 4}, at));
    write_unaligned(
        locate(site, {AccessKind::Store, space, 4}, at),
        (kept & ~bits.mask()) | (static_cast<std::uint32_t>(contents << bits.shift) & bits.mask()));
  };
  switch (field) {
    case TensorField::Address:
      write_unaligned(locate(site, {AccessKind::Store, space, 8}, address), value);
      break;
    case TensorField::Rank:
      put(map_layout::rank, value);
      break;
    case TensorField::Element:
      // The two tf32 types follow the others, and are f32 with a flag that nothing clears.
      if (value >= map_layout::elements.size()) {
        put(map_layout::tf32, 1);
        value -= map_layout::elements.size() - map_layout::f32_element;
      }
      put(map_layout::element, value);
      break;
    case TensorField::Interleave:
      put(map_layout::interleave, value);
      break;
    case TensorField::Swizzle:
      put(map_layout::swizzle, value);
      put(map_layout::cleared_with_swizzle, 0);
      break;
    case TensorField::Fill:
      put(map_layout::fill, value);
      break;
    case TensorField::BoxSize:
      put(map_layout::box(dimension), value - 1);
      break;
    case TensorField::Size:
      put(map_layout::size(dimension), value - 1);
      break;
    case TensorField::Pitch:
      put(map_layout::pitch_low(dimension), value / 16);
      put(map_layout::pitch_high(dimension), value / 16 >> 32);
      break;
    case TensorField::Step:
      put(map_layout::step(dimension), value - 1);
      break;
  }
}

}  // namespace ptxstep::ptx
