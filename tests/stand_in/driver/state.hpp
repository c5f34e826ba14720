#pragma once

// One lock guards all of the driver's state. It is let go only to wait, and to run work.

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string_view>

#include <cuda.h>

namespace ptxstep::stand_in {

using Clock = std::chrono::steady_clock;

/// Ends a driver function with that result.
struct Refusal {
  CUresult result;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) {
    throw Refusal{otherwise};
  }
}

/// For what a real driver could do and this one cannot: an error code would pass for a result.
[[noreturn]] void give_up(std::string_view why);

template <typename T>
void set_if_asked(T* result, std::type_identity_t<T> value) {
  if (result != nullptr) {
    *result = value;
  }
}

/// Never destroyed, since streams go on running while the process exits.
template <typename T>
T& the() {
  static T* const only = new T;
  return *only;
}

class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked();
};

class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();
};

/// The condition is tried again at each `announce_change`.
void wait_until(const std::function<bool()>& condition);
void announce_change();

/// The objects that the program holds handles of. A stale handle is refused.
template <typename Handle, typename T>
class Handles {
 public:
  Handle add(std::shared_ptr<T> object) {
    const auto handle = reinterpret_cast<Handle>(object.get());
    objects_[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<T> at(Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), CUDA_ERROR_INVALID_HANDLE);
    return found->second;
  }

  void remove(Handle handle) { require(objects_.erase(handle) != 0, CUDA_ERROR_INVALID_HANDLE); }
  void clear() { objects_.clear(); }

 private:
  std::map<Handle, std::shared_ptr<T>> objects_;
};

}  // namespace ptxstep::stand_in
