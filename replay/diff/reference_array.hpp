#pragma once

#include "base/files.hpp"
#include "replay/buffers/found_buffer.hpp"
#include "replay/views/bound_view.hpp"

namespace ptxstep {

/// A .npy file lined up with a buffer: which element of the one stands for which of the other.
class ReferenceArray {
 public:
  /// Reads only the file's header. Throws InputError if its shape or type does not suit the buffer.
  ReferenceArray(fs::path file, const std::string& name, const FoundBuffer& found,
                 const ViewChoices& choices);

  const TypedView& typed() const { return typed_; }
  /// The buffer as the launch left it.
  const BoundView& result() const { return *result_; }
  /// The same, with the file's values in place of those that they stand for.
  Blob expected() const;
  /// `others` with the result's values in those places.
  Blob with_result_in(const Blob& others) const;

 private:
  void choose_view(const std::vector<TypedView>& views, const std::vector<std::uint64_t>& shape);
  void check_shape(const std::string& name, const std::vector<std::uint64_t>& shape) const;

  fs::path file_;
  ElementType file_type_ = ElementType::U8;
  TypedView typed_;
  std::optional<BoundView> result_;
};

}  // namespace ptxstep
