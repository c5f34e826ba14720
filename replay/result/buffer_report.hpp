#pragma once

#include "replay/buffers/buffer_types.hpp"
#include "replay/result/evidence.hpp"

namespace ptxstep {

struct BufferReport {
  std::string name;
  std::string other_name;  ///< The buffer's name on the second side.
  TypedView typed;
  Comparison comparison;
  bool written = false;  ///< Whether the launch wrote, on either side, to a byte that differs.
  std::shared_ptr<const KeptContents> contents;  ///< Set only for the HTML page.
  std::string outside_of;  ///< If set, the comparison covers what lies outside this view.
  std::string reference;   ///< The reference array's file, if that is the first side.
};

/// " outside its view f32[4x3]", or nothing.
std::string describe_outside(const BufferReport& buffer);

/// "x[32]", with the row and column where the view has them.
std::string describe_element(const std::string& buffer, const ElementDifference& element);

/// How many elements differ, and the first of them on sides `a` and `b`.
std::string describe_difference(const BufferReport& buffer, const std::string& a,
                                const std::string& b);

}  // namespace ptxstep
