#include "ptx/exec/matrix/tensor_product.hpp"

#include <cmath>

#include "ptx/exec/matrix/shared_matrix.hpp"

namespace ptxstep::ptx::matrix {
namespace {

constexpr Access pipelined_load{AccessKind::Load, Space::Shared, tensor_cell_bytes,
                                Asynchrony::Pipelined};
constexpr Access pipelined_store{AccessKind::Store, Space::Shared, tensor_cell_bytes,
                                 Asynchrony::Pipelined};

/// Each line of A and B has this many bits.
constexpr unsigned line_bits = 256;

std::optional<Element> factor_element(ProductKind kind, unsigned code) {
  using enum Element;
  using Choices = std::array<std::optional<Element>, 8>;
  switch (kind) {
    case ProductKind::F16:
      return Choices{F16, BF16}.at(code);
    case ProductKind::TF32:
      return Choices{std::nullopt, std::nullopt, TF32}.at(code);
    case ProductKind::I8:
      return Choices{U8, S8}.at(code);
    case ProductKind::MxF4:
    case ProductKind::MxF4NvF4:
      return Choices{std::nullopt, PackedE2M1}.at(code);
    default:
      return Choices{E4M3, E5M2, std::nullopt, E2M3, E3M2, E2M1}.at(code);
  }
}

/// Runs a product as the tensor cores do: each partition of each block computes the part of D that
/// lies in its own 32 lanes.
class TensorProductRun {
 public:
  TensorProductRun(const Site& site, const TensorProduct& given) : site_(site), given_(given) {
    decode_types();
    decode_shape();
  }

  void run() const {
    const std::span<BlockState> blocks = blocks_of_group(site_, given_.group_size);
    // Each block of a pair holds half of B, and both use all of it.
    Cells b;
    for (const BlockState& block : blocks) {
      const Cells part =
          read_shared_matrix(site_, given_.b_descriptor,
                             {product_.b, 0, columns_ / given_.group_size, product_.depth,
                              field(16, 1) != 0, Asynchrony::Pipelined, block.cluster_rank});
      b.insert(b.end(), part.begin(), part.end());
    }
    for (BlockState& block : blocks) {
      for (unsigned partition = 0; partition < partition_count; ++partition) {
        run_partition(block, partition, b);
      }
    }
  }

 private:
  unsigned field(unsigned first_bit, unsigned bits) const {
    return given_.descriptor >> first_bit & ((1U << bits) - 1);
  }

  void require(bool is_valid, std::string_view what) const {
    if (!is_valid) {
      raise_fault(site_, FindingKind::Trap,
                  fmt::format("the instruction descriptor {:#010x} gives {} that this tcgen05.mma "
                              "does not have",
                              given_.descriptor, what));
    }
  }

  void decode_types() {
    const auto a = factor_element(given_.kind, field(7, 3));
    const auto b = factor_element(given_.kind, field(10, 3));
    const unsigned sums = given_.scaled_blocks != 0 ? 1 : field(4, 2);
    require(a && b && sums != 3 && (sums == 2) == (given_.kind == ProductKind::I8), "a type");
    require(field(2, 1) == 0, "a sparse A");
    product_.a = a.value_or(Element::F16);
    product_.b = b.value_or(Element::F16);
    product_.c = product_.d = std::array{Element::F16, Element::F32, Element::S32}.at(sums);
    product_.terms = product_.depth = line_bits / bits_of(product_.a);
    product_.scaled_blocks = given_.scaled_blocks;
    product_.has_e4m3_scales = field(23, 1) == 0;
    use_tensor_cores(product_, *site_.warp.block->launch->kernel->model);
    if (is_integer(product_.a)) {
      product_.summation = field(3, 1) != 0 ? Summation::Saturating : Summation::Wrapping;
    } else if (product_.a == Element::PackedE2M1) {
      product_.summation = Summation::ScaledFp4;
      if (field(31, 1) != 0) {
        refuse_at(site_, "the CPU lacks tcgen05.mma with a K of 96");
      }
    }
  }

  void decode_shape() {
    const unsigned rows = field(24, 5) * 16 / given_.group_size;
    columns_ = field(17, 6) * 8;
    require((rows == 64 || rows == 128) && columns_ != 0 && columns_ <= 256 &&
                columns_ % (8 * given_.group_size) == 0,
            "a shape");
    const bool is_b_transposed = field(16, 1) != 0;
    require(!is_b_transposed || columns_ / given_.group_size * bits_of(product_.b) % 128 == 0,
            "a transposed B of a width");
    // With 64 rows, a pair's partitions share out the columns. A single block's use half their
    // lanes.
    splits_columns_ = rows == 64 && given_.group_size == 2;
    product_.rows = splits_columns_ ? warp_size : rows / partition_count;
    product_.columns = splits_columns_ ? columns_ / 2 : columns_;
    require(field(15, 1) == 0 || product_.rows * bits_of(product_.a) % 128 == 0, "a transposed A");
  }

  /// Returns `count` columns of the partition's rows, row after row.
  Cells read_rows(BlockState& block, TensorCell first, unsigned count) const {
    Cells cells(std::size_t{product_.rows} * count);
    for (unsigned column = 0; column < count; ++column) {
      const std::byte* host =
          locate_cells(site_, block, pipelined_load, first.plus(0, column), product_.rows);
      for (std::size_t row = 0; row < product_.rows; ++row) {
        cells[row * count + column] = read_unaligned<std::uint32_t>(host + row * tensor_cell_bytes);
      }
    }
    return cells;
  }

  Cells read_a(BlockState& block, unsigned partition, unsigned first_row) const {
    if (!given_.a_cell) {
      return read_shared_matrix(site_, given_.a_descriptor,
                                {product_.a, first_row, product_.rows, product_.terms,
                                 field(15, 1) != 0, Asynchrony::Pipelined, block.cluster_rank});
    }
    const unsigned bits = bits_of(product_.a);
    Cells a;
    for (const std::uint64_t word :
         read_rows(block, given_.a_cell->plus(partition * warp_size, 0), line_bits / 32)) {
      for (unsigned shift = 0; shift < 32; shift += bits) {
        a.push_back(word >> shift & (UINT64_MAX >> (64 - bits)));
      }
    }
    return a;
  }

  /// Each partition has its own copy of the scales: line `i` is in lane i % 32 and column i / 32.
  Cells read_scales(BlockState& block, TensorCell first, unsigned lines,
                    unsigned first_byte) const {
    Cells scales;
    for (unsigned line = 0; line < lines; ++line) {
      const auto word = read_unaligned<std::uint32_t>(locate_cells(
          site_, block, pipelined_load, first.plus(line % warp_size, line / warp_size), 1));
      for (unsigned i = 0; i < product_.scaled_blocks; ++i) {
        scales.push_back(word >> (8 * ((first_byte + i) % 4)) & 0xFFU);
      }
    }
    return scales;
  }

  Cells read_sums(BlockState& block, TensorCell first) const {
    if (!given_.adds) {
      return Cells(std::size_t{product_.rows} * product_.columns);
    }
    Cells sums = read_rows(block, first, product_.columns);
    if (given_.halvings != 0) {
      const FloatFormat format = facts_of(product_.c).format;
      for (std::uint64_t& sum : sums) {
        const double value = decode_float(static_cast<std::uint32_t>(sum), format);
        sum = encode_float(std::ldexp(value, -given_.halvings), format);
      }
    }
    return sums;
  }

  void run_partition(BlockState& block, unsigned partition, const Cells& b) const {
    const unsigned first_lane = partition * warp_size;
    const unsigned first_row = (splits_columns_ ? partition % 2 : partition) * product_.rows;
    const std::size_t size_of_b = std::size_t{product_.columns} * product_.depth;
    const auto own_b =
        std::span(b).subspan(splits_columns_ ? partition / 2 * size_of_b : 0, size_of_b);
    const TensorCell d = given_.d.plus(first_lane, 0);
    Matrices matrices{
        read_a(block, partition, first_row), {own_b.begin(), own_b.end()}, read_sums(block, d)};
    if (field(13, 1) != field(14, 1) && !is_integer(product_.a)) {
      negate(matrices.a, product_.a);
    }
    if (product_.scaled_blocks != 0) {
      matrices.a_scales =
          read_scales(block, given_.a_scales.plus(first_lane, first_row / warp_size), product_.rows,
                      field(29, 2));
      matrices.b_scales =
          read_scales(block, given_.b_scales.plus(first_lane, 0), product_.columns, field(4, 2));
    }
    multiply_and_add(product_, matrices);

    const std::uint32_t disabled =
        given_.disabled_lanes.at(block.cluster_rank % given_.group_size * partition_count +
                                 partition) >>
        d.lane % warp_size;
    for (unsigned column = 0; column < product_.columns; ++column) {
      std::byte* host =
          locate_cells(site_, block, pipelined_store, d.plus(0, column), product_.rows);
      for (std::size_t row = 0; row < product_.rows; ++row) {
        if ((disabled >> row & 1U) == 0) {
          write_unaligned(
              host + row * tensor_cell_bytes,
              static_cast<std::uint32_t>(matrices.sums[row * product_.columns + column]));
        }
      }
    }
  }

  const Site& site_;
  const TensorProduct& given_;
  Product product_;       ///< One partition's part.
  unsigned columns_ = 0;  ///< Of the whole product.
  bool splits_columns_ = false;
};

}  // namespace

void run_tensor_product(const Site& site, const TensorProduct& given) {
  TensorProductRun(site, given).run();
}

}  // namespace ptxstep::ptx::matrix
