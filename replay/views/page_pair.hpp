#pragma once

#include <cstdint>
#include <optional>

#include "replay/views/compare.hpp"

namespace ptxstep {

/// The page at one index in two blobs. It is read lazily, and only once if the blobs share it.
class PagePair {
 public:
  PagePair(const Blob& a, const Blob& b, const PageRewriter& rewrite)
      : a_{.blob = a}, b_{.blob = b}, rewrite_(rewrite) {}

  void move_to(std::uint64_t index) {
    if (index_ != index) {
      index_ = index;
      a_.page = a_.blob.find_page(index);
      b_.page = b_.blob.find_page(index);
      is_loaded_ = false;
    }
  }

  bool both_zero() const { return a_.page == nullptr && b_.page == nullptr; }
  bool same() const {
    return both_zero() || (a_.page != nullptr && b_.page != nullptr && a_.page->id == b_.page->id);
  }

  /// The results of a() and b() are valid until the next move_to.
  ByteSpan a() {
    load_both();
    return a_.bytes;
  }
  ByteSpan b() {
    load_both();
    return same() ? a_.bytes : b_.bytes;
  }

 private:
  struct Side {
    const Blob& blob;
    const Blob::Page* page = nullptr;
    Bytes bytes{};

    void read(std::uint64_t index) {
      bytes.resize(blob.page_length(index));
      blob.read(index * page_size, bytes);
    }
  };

  void load_both() {
    if (is_loaded_) {
      return;
    }
    a_.read(*index_);
    if (!same()) {
      b_.read(*index_);
      if (rewrite_) {
        rewrite_(a_.bytes, b_.bytes);
      }
    }
    is_loaded_ = true;
  }

  Side a_;
  Side b_;
  const PageRewriter& rewrite_;
  std::optional<std::uint64_t> index_;
  bool is_loaded_ = false;
};

}  // namespace ptxstep
