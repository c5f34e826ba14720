#include "harness/spec/shape.hpp"

#include <algorithm>
#include <limits>

#include "base/text.hpp"

namespace ptxstep {
namespace {

constexpr Dim3 largest_spec_grid{std::numeric_limits<std::int32_t>::max(), 65535, 65535};
constexpr Dim3 largest_spec_block{1024, 1024, 64};
constexpr std::uint64_t max_spec_block_threads = 1024;

std::vector<std::uint64_t> read_size_numbers(const JsonNode& node) {
  constexpr std::uint64_t maximum = std::numeric_limits<std::uint32_t>::max();
  std::vector<std::uint64_t> numbers;
  if (node.is_array()) {
    for (const JsonNode& item : node.children) {
      numbers.push_back(item.as_unsigned(1, maximum));
    }
  } else if (node.is_string()) {
    std::string text = to_lower(node.text);
    std::erase_if(text, [](char c) { return contains("()[]{}", {&c, 1}); });
    std::ranges::replace(text, 'x', ',');
    for (const std::string_view piece : split(text, ',')) {
      const auto number = parse_unsigned(trim(piece));
      if (!number || *number == 0) {
        node.fail_expecting("1 to 3 positive whole numbers, such as 4 or 4,2 or 4x2");
      }
      numbers.push_back(*number);
    }
  } else {
    numbers.push_back(node.as_unsigned(1, maximum));
  }
  return numbers;
}

Dim3 read_size_within(const JsonNode& node, const Dim3& largest) {
  std::vector<std::uint64_t> numbers = read_size_numbers(node);
  if (numbers.empty() || numbers.size() > 3) {
    node.fail_expecting("1 to 3 numbers");
  }
  numbers.resize(3, 1);
  if (numbers[0] > largest.x || numbers[1] > largest.y || numbers[2] > largest.z) {
    node.fail(fmt::format("({},{},{}) is beyond CUDA's limit of {}", numbers[0], numbers[1],
                          numbers[2], to_string(largest)));
  }
  return {static_cast<std::uint32_t>(numbers[0]), static_cast<std::uint32_t>(numbers[1]),
          static_cast<std::uint32_t>(numbers[2])};
}

}  // namespace

Dim3 read_grid_size(const JsonNode& node) { return read_size_within(node, largest_spec_grid); }

Dim3 read_block_size(const JsonNode& node) {
  const Dim3 block = read_size_within(node, largest_spec_block);
  if (block.volume() > max_spec_block_threads) {
    node.fail(fmt::format("a block of {} threads is beyond CUDA's limit of {}", block.volume(),
                          max_spec_block_threads));
  }
  return block;
}

Dim3 read_cluster_size(const JsonNode& node, const Dim3& grid) {
  const Dim3 cluster = read_size_within(node, largest_spec_grid);
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    node.fail(fmt::format("the grid {} is not a whole number of clusters of {}", to_string(grid),
                          to_string(cluster)));
  }
  return cluster;
}

std::uint32_t read_shared_bytes(const JsonNode& node) {
  return static_cast<std::uint32_t>(node.as_unsigned(0, std::numeric_limits<std::int32_t>::max()));
}

}  // namespace ptxstep
