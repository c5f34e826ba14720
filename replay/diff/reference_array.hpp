#pragma once

#include "replay/buffers/found_buffer.hpp"
#include "replay/diff/reference.hpp"
#include "replay/views/bound_view.hpp"

namespace ptxstep {

/// Maps the elements of a reference array to the corresponding elements of a buffer.
class ReferenceArray {
 public:
  /// Reads only the file's header. Throws InputError if its shape or type does not suit the buffer.
  ReferenceArray(const Reference& reference, const FoundBuffer& found, const ViewChoices& choices);

  const TypedView& typed() const { return typed_; }
  /// Set if a tensor was named. `result` and `expected` then hold its gathered elements.
  const std::optional<Tensor>& tensor() const { return tensor_; }
  /// The buffer as the launch left it.
  const BoundView& result() const { return *result_; }
  /// Returns the buffer's contents, with the file's values in the elements that the file covers.
  Blob expected() const;
  /// Returns a copy of `others`, with the launch's results in the elements that the file covers.
  Blob with_result_in(const Blob& others) const;

 private:
  void read_header(ElementType type);
  void bind_tensor(const std::string& name);
  void choose_view(const std::vector<TypedView>& views, const std::vector<std::uint64_t>& shape);
  void check_shape(const std::string& name, const std::vector<std::uint64_t>& shape) const;

  fs::path file_;
  std::string key_;
  ElementType file_type_ = ElementType::U8;
  std::vector<std::uint64_t> file_shape_;
  TypedView typed_;
  std::optional<BoundView> result_;
  std::optional<Tensor> tensor_;
  DeviceAddress start_;  ///< The buffer's address.
  Blob contents_;        ///< The whole buffer, as the launch left it.
};

}  // namespace ptxstep
