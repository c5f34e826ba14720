#pragma once

#include "replay/buffers/buffer_types.hpp"
#include "replay/result/evidence.hpp"

namespace ptxstep {

/// The tensor whose elements were compared.
struct ComparedTensor {
  Tensor tensor;
  Tensor other;                      ///< Its counterpart on the second side.
  std::vector<std::uint64_t> first;  ///< The position of the first element that differs.
};

struct BufferReport {
  std::string name;
  std::string other_name;  ///< The buffer's name on the second side.
  TypedView typed;
  Comparison comparison;
  bool written = false;  ///< Whether the launch wrote, on either side, to a byte that differs.
  std::shared_ptr<const KeptContents> contents;  ///< Set only for the HTML page.
  std::string outside_of;  ///< If set, the comparison covers what lies outside this view.
  std::string reference;   ///< The reference array's file, if that is the first side.
  /// If set, the figures and the kept contents are of the tensor's elements, in their own order.
  /// The first difference's index still counts from the start of the buffer.
  std::optional<ComparedTensor> tensor;
  bool is_outside_tensors = false;  ///< The comparison covers what no tensor of the buffer holds.
};

/// Makes a comparison of gathered elements into one of the tensor, whose buffer lies at `start`.
/// `gathered` is the shape in which the elements were counted.
void set_compared_tensor(BufferReport& buffer, ComparedTensor compared,
                         const std::vector<std::uint64_t>& gathered, DeviceAddress start);

/// These give the name of the tensor if there is one, and else of the buffer.
const std::string& name_of(const BufferReport& buffer);
const std::string& other_name_of(const BufferReport& buffer);
const std::string& array_of(const Finding& finding);

/// The tensor's type and shape, or else the view.
std::string describe_form(const BufferReport& buffer);

/// Gives the finding the first element that differs, and the count of those that do.
void locate_difference(Finding& finding, const BufferReport& buffer);

/// " outside its view f32[4x3]", or nothing.
std::string describe_outside(const BufferReport& buffer);

/// The first element that differs: "out[200, 3]", or "x[32]" with a view's row and column.
std::string describe_first(const BufferReport& buffer);
/// "x[32] is 1 and 2".
std::string describe_first_values(const BufferReport& buffer);

/// How many elements differ, and the first of them on sides `a` and `b`.
std::string describe_difference(const BufferReport& buffer, const std::string& a,
                                const std::string& b);

}  // namespace ptxstep
