#pragma once

#include <cstring>

namespace ptxstep {

/// Reads a member of an object whose type is known only by its layout.
template <typename T = const char*>
T member_of(const void* object, std::size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof(T));
  return value;
}

}  // namespace ptxstep
