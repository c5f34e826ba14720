#include "ptx/exec/async/tensor_copy.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "ptx/exec/async/transfer.hpp"

namespace ptxstep::ptx {
namespace {

/// Sixteen bytes of a box.
struct BoxPiece {
  std::uint64_t shared = 0;
  std::uint64_t global = 0;
  std::uint32_t bytes_inside = 0;  // How many of the leading bytes are inside the tensor.
};

/// Goes through the rows of a box, which are pixels for im2col.
class BoxRows {
 public:
  BoxRows(const TensorMap& map, const TensorRequest& request)
      : map_(map), request_(request), place_(request.start) {}

  std::uint64_t count() const {
    if (!request_.rows.empty()) {
      return request_.rows.size();
    }
    std::uint64_t rows = map_.is_im2col ? map_.pixels : 1;
    for (std::uint32_t i = 1; i < map_.rank && !map_.is_im2col; ++i) {
      rows *= divide_up(map_.box[i], map_.steps[i]);
    }
    return rows;
  }

  /// Returns the address of the row's column zero, or nothing if the row is outside the tensor.
  std::optional<std::uint64_t> address() const {
    std::uint64_t sum = map_.address;
    for (std::uint32_t i = 1; i < map_.rank; ++i) {
      const std::int64_t index = place_[i] + request_.offsets[i];
      if (index < 0 || index >= map_.sizes[i]) {
        return std::nullopt;
      }
      sum += static_cast<std::uint64_t>(index) * map_.pitches[i];
    }
    return sum;
  }

  void advance() {
    if (!request_.rows.empty()) {
      place_[1] = request_.rows[++rows_done_ % request_.rows.size()];
      return;
    }
    for (std::uint32_t i = 1; i < map_.rank; ++i) {
      const std::int64_t end =
          map_.is_im2col ? map_.sizes[i] + map_.upper_corner[i] : request_.start[i] + map_.box[i];
      place_[i] += map_.steps[i];
      if (place_[i] < end || i + 1 == map_.rank) {
        return;
      }
      place_[i] = map_.is_im2col ? map_.lower_corner[i] : request_.start[i];
    }
  }

 private:
  const TensorMap& map_;
  const TensorRequest& request_;
  PerDimension<std::int64_t> place_;
  std::size_t rows_done_ = 0;
};

template <typename Visit>
void for_each_box_piece(const TensorMap& map, const TensorRequest& request, std::uint64_t tile,
                        const Visit& visit) {
  const std::int64_t width = width_of(map.element);
  const std::int64_t row_bytes = map.box[0] * width;
  // Swizzled rows are as far apart as the swizzle is wide, however short they are.
  const bool is_padded = map.swizzle_bits != 0 && map.interleave_bytes == 0;
  const std::int64_t row_pitch = is_padded ? bulk_piece_bytes << map.swizzle_bits : row_bytes;
  const std::uint64_t swizzle_mask = (1U << map.swizzle_bits) - 1;
  BoxRows rows(map, request);
  for (std::uint64_t left = rows.count(); left != 0; --left, rows.advance(), tile += row_pitch) {
    const std::optional<std::uint64_t> row = rows.address();
    for (std::int64_t at = 0; at < row_bytes; at += bulk_piece_bytes) {
      const std::int64_t column = request.start[0] * width + at;
      const std::int64_t inside = row && column >= 0 ? map.sizes[0] * width - column : 0;
      const std::uint64_t shared = tile + at;
      visit(BoxPiece{
          shared ^ (shared >> 7 & swizzle_mask) << 4, row.value_or(0) + column,
          static_cast<std::uint32_t>(std::clamp<std::int64_t>(inside, 0, bulk_piece_bytes))});
    }
  }
}

/// An interleaved tensor's dimensions are the spatial ones, the slices of channels, and the images.
/// A copy takes one slice, so it is a plain copy from the tensor that has only those channels.
void narrow_to_slice(TensorMap& map, TensorRequest& request) {
  const std::uint32_t slices = map.rank - 2;
  const std::int64_t slice = request.start[slices];
  const std::int64_t channels = map.interleave_bytes / width_of(map.element);
  const bool is_inside = slice >= 0 && slice < map.sizes[slices];
  map.address += static_cast<std::uint64_t>(slice) * map.pitches[slices];
  map.pitches[0] = map.interleave_bytes;
  const auto put_first = [&](auto& values, auto value) {
    std::shift_right(values.begin(), values.begin() + slices + 1, 1);
    values[0] = value;
  };
  put_first(map.sizes, is_inside ? channels : 0);
  put_first(map.pitches, width_of(map.element));
  put_first(map.steps, 1);
  put_first(map.box, channels);
  put_first(request.start, 0);
}

/// Reads the tensor map, and raises the faults that a GPU raises before it copies anything.
std::pair<TensorMap, TensorRequest> checked_tensor_copy(const Site& site, TensorRequest request,
                                                        std::uint64_t tile) {
  TensorMap map = read_tensor_map(site, request.map_address);
  if (map.rank != request.rank || map.is_im2col != request.is_im2col) {
    raise_fault(site, FindingKind::Trap,
                fmt::format("the tensor map is for {} copies in {}",
                            map.is_im2col ? "im2col" : "tiled", counted(map.rank, "dimension")));
  }
  if (map.interleave_bytes != 0) {
    narrow_to_slice(map, request);
  }
  check_bulk_size(site, BoxRows(map, request).count() * map.box[0] * map.pitches[0]);
  if (tile % 128 != 0) {
    raise_fault(site, FindingKind::Misaligned,
                "a tensor's tile in shared memory is not aligned to 128 bytes");
  }
  if (request.start[0] * width_of(map.element) % bulk_piece_bytes != 0) {
    raise_fault(site, FindingKind::Misaligned,
                fmt::format("a tensor copy starts at column {}, which is not aligned to 16 bytes",
                            request.start[0]));
  }
  for (std::uint32_t i = 0; i < map.rank; ++i) {
    if (map.sizes[i] > std::int64_t{1} << 31) {
      raise_fault(site, FindingKind::Trap,
                  fmt::format("a tensor's size of {} is above 2^31", map.sizes[i]));
    }
    const bool is_spatial = map.is_im2col && i != 0 && i + 1 != map.rank;
    if (is_spatial && (request.start[i] < map.lower_corner[i] ||
                       request.start[i] >= map.sizes[i] + map.upper_corner[i])) {
      raise_fault(site, FindingKind::Trap, "an im2col copy starts outside its map's corners");
    }
  }
  return {map, request};
}

/// Rounds to nearest, with ties to even.
void round_piece_to_tf32(std::byte* to, const std::byte* from, std::uint32_t size) {
  constexpr std::uint32_t unit = 1U << 13;
  for (std::uint32_t at = 0; at < size; at += 4) {
    const auto bits = read_unaligned<std::uint32_t>(from + at);
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    const std::uint32_t rounded = is_nan ? 0x7FFFFFFF : bits + unit / 2 - 1 + bits / unit % 2;
    write_unaligned(to + at, rounded & ~(unit - 1));
  }
}

bool can_reduce_tensor(math::Reduction reduction, Type element) {
  const bool is_word = element == Type::U32 || element == Type::S32 || element == Type::U64;
  switch (reduction) {
    case math::Reduction::Add:
      return is_word || is_float(element);
    case math::Reduction::Minimum:
    case math::Reduction::Maximum:
      return is_word || element == Type::S64 || element == Type::F16 || element == Type::BF16;
    case math::Reduction::Increment:
    case math::Reduction::Decrement:
      return element == Type::U32;
    default:
      return is_word;
  }
}

}  // namespace

std::uint32_t load_tensor_box(const Site& site, const TensorRequest& request, std::uint64_t tile) {
  constexpr Access read{AccessKind::Load, Space::Global, bulk_piece_bytes, Asynchrony::Signalled};
  constexpr Access write{AccessKind::Store, Space::Shared, bulk_piece_bytes, Asynchrony::Signalled};
  const auto [map, box] = checked_tensor_copy(site, request, tile);
  // The same 16 bits, repeated, are a NaN in every floating-point type.
  const std::uint64_t fill = map.fills_with_nan ? 0x7FF77FF77FF77FF7 : 0;
  std::uint32_t bytes = 0;
  for_each_box_piece(map, box, tile, [&](const BoxPiece& piece) {
    std::byte* to = locate(site, write, piece.shared);
    write_unaligned(to, std::array{fill, fill});
    bytes += bulk_piece_bytes;
    if (piece.bytes_inside == 0) {
      return;
    }
    const std::byte* from = locate_range(site, read, piece.global, piece.bytes_inside);
    if (map.rounds_to_tf32) {
      round_piece_to_tf32(to, from, piece.bytes_inside);
    } else {
      copy_located(site, to, from, piece.bytes_inside);
    }
  });
  return bytes;
}

void store_tensor_box(const Site& site, const TensorRequest& request, std::uint64_t tile,
                      std::optional<math::Reduction> reduction) {
  const auto [map, box] = checked_tensor_copy(site, request, tile);
  if (std::ranges::min(request.start) < 0) {
    raise_fault(site, FindingKind::Trap, "a store to a tensor starts at a negative coordinate");
  }
  if (reduction && !can_reduce_tensor(*reduction, map.element)) {
    raise_fault(site, FindingKind::Trap,
                fmt::format("a tensor of .{} has no such reduction", name_of(map.element)));
  }
  constexpr Access read{AccessKind::Load, Space::Shared, bulk_piece_bytes, Asynchrony::BulkGroup};
  const Access write{reduction ? AccessKind::Atomic : AccessKind::Store, Space::Global,
                     bulk_piece_bytes, Asynchrony::BulkGroup};
  Modes modes{.type = map.element, .space = Space::Global, .flush = map.flushes};
  modes.set_variant(reduction.value_or(math::Reduction::Exchange));
  // An H100 writes whole pieces, even where a row of the tensor ends inside one.
  for_each_box_piece(map, box, tile, [&](const BoxPiece& piece) {
    if (piece.bytes_inside == 0) {
      return;
    }
    const std::byte* from = locate(site, read, piece.shared);
    std::byte* to = locate(site, write, piece.global);
    if (reduction) {
      reduce_located(to, from, bulk_piece_bytes, modes);
    } else {
      copy_located(site, to, from, bulk_piece_bytes);
    }
  });
}

}  // namespace ptxstep::ptx
