#pragma once

// A graph's memcpy and memset nodes are recorded as launches of two small kernels, so that they are
// replayed and compared like any other launch.

#include <array>
#include <string>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

constexpr const char* graph_copy_kernel = "graph_copy";
constexpr const char* graph_set_kernel = "graph_set";

/// Both kernels write `planes` x `rows` x `width` bytes. For a memset, `from` is the value and
/// `from_pitch` is its size in bytes.
struct TransferParameters {
  std::uint64_t to = 0;
  std::uint64_t to_pitch = 0;
  std::uint64_t from = 0;
  std::uint64_t from_pitch = 0;
  std::uint64_t width = 0;
  std::uint64_t rows = 1;
  std::uint64_t planes = 1;
  std::uint64_t to_height = 0;
  std::uint64_t from_height = 0;

  LaunchShape shape() const;
  Bytes bytes() const { return to_bytes(std::as_bytes(std::span(this, 1))); }
  static std::vector<Parameter> layout();
};

std::string transfer_kernels_ptx();

}  // namespace ptxstep
