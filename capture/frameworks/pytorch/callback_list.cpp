#include "capture/frameworks/pytorch/callback_list.hpp"

#include <cstddef>

namespace ptxstep {

/// A c10::SmallVector of pairs of callbacks, whose first items lie in the object itself.
struct CallbackList::SmallVector {
  const void* items;
  std::uint32_t size;
  std::uint32_t capacity;
  const void* first_start;

  bool starts_with(const void* callback) const {
    return items == static_cast<const void*>(&first_start) && first_start == callback;
  }
};

CallbackList::CallbackList(const char* state, const void* on_start) : on_start_(on_start) {
  // The state is followed by a list of sampled callbacks for each scope, and then by this one,
  // which has room for four. The object that holds them all is several kilobytes long.
  constexpr std::size_t reach = 512;
  constexpr std::uint32_t room = 4;
  for (std::size_t at = 0; state != nullptr && at < reach; at += sizeof(void*)) {
    auto* each = reinterpret_cast<SmallVector*>(const_cast<char*>(state + at));
    if (each->starts_with(on_start) && each->capacity == room) {
      list_ = each;
    }
  }
}

bool CallbackList::mute() {
  const bool is_alone = list_ != nullptr && list_->size == 1 && list_->starts_with(on_start_);
  if (is_alone) {
    list_->size = 0;
  }
  return is_alone;
}

void CallbackList::unmute() {
  // PyTorch has filled it again if any thread has added a callback since.
  if (list_->size == 0 && list_->starts_with(on_start_)) {
    list_->size = 1;
  }
}

}  // namespace ptxstep
