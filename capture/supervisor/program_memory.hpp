#pragma once

#include "capture/protocol/allocation.hpp"

namespace ptxstep {

/// A way to read a captured process's memory.
class ProgramMemory {
 public:
  virtual ~ProgramMemory() = default;

  /// Gives `sink`, in order, the pages that may have changed since the allocation's last read, or
  /// if `is_first`, those that may be nonzero. Returns why the read failed, or an empty string.
  virtual std::string read_changed(const Allocation& allocation, bool is_first,
                                   const PageSink& sink) = 0;

  /// Reads a small range into host memory, and leaves `read_changed` as it was. Returns nothing if
  /// it cannot be read.
  std::optional<Blob> read_whole(const Allocation& range) {
    std::vector<Blob::Page> pages;
    const std::string problem = read_once(range, [&](std::span<const PageView> views) {
      for (const PageView& view : views) {
        pages.push_back(make_page(view.index, view.bytes));
      }
    });
    return problem.empty() ? std::optional(Blob(range.size, std::move(pages))) : std::nullopt;
  }

 private:
  virtual std::string read_once(const Allocation& range, const PageSink& sink) {
    return read_changed(range, true, sink);
  }
};

}  // namespace ptxstep
