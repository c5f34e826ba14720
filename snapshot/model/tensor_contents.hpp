#pragma once

#include "base/blob.hpp"
#include "snapshot/model/operator.hpp"

namespace ptxstep {

// The blobs that these functions take are the contents of a buffer that lies at `start` and holds
// all of the tensor.

/// Returns the tensor's elements one after another, with the last index changing fastest. Throws
/// UnsupportedError for a tensor that repeats its memory too often to be spelt out.
Blob gather_elements(const Tensor& tensor, DeviceAddress start, const Blob& contents);

/// Returns the bytes from the tensor's lowest to its highest.
Blob bytes_under(const Tensor& tensor, DeviceAddress start, const Blob& contents);

/// Returns `under` with `over`'s value in each of the tensor's elements.
Blob overlay_elements(const Tensor& tensor, DeviceAddress start, const Blob& under,
                      const Blob& over);

}  // namespace ptxstep
