#pragma once

// Reads CuPy's objects by their layout. CuPy launches with the GIL released, often inside a library
// that holds a lock, so asking Python for an attribute there could deadlock.

#include <optional>

#include "base/bytes.hpp"
#include "capture/frameworks/common/python_objects.hpp"
#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// The two classes whose objects are followed.
struct CupyTypes {
  PyObject* array = nullptr;          ///< The base class of `cupy.ndarray`.
  PyObject* pooled_memory = nullptr;  ///< A block of a `cupy.cuda.MemoryPool`.

  /// Nothing while CuPy is being imported. The caller holds the GIL. Throws UnsupportedError for a
  /// release whose layout is not known.
  static std::optional<CupyTypes> find();
};

/// Where an array's elements are.
struct CupyData {
  DeviceAddress address;
  const PyObject* memory = nullptr;
  bool is_view = false;
};

/// Nothing for an array that is still being made.
std::optional<CupyData> data_of_cupy_array(const PyObject* array);
/// Nothing if it is empty, its type is not a number, or it does not lie in its memory.
std::optional<Tensor> tensor_of_cupy_array(const PyObject* array);
ByteRange range_of_cupy_memory(const PyObject* memory);

/// The array that a parameter of CuPy's own type `CArray` describes, if `value` is one.
std::optional<Tensor> tensor_in_carray(ByteSpan value, ElementType type);

}  // namespace ptxstep
