#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace ptxstep {

/// Shows the progress of long work. After a delay, all live Progress objects appear on one line of
/// standard error, outermost first. Nothing shows unless the program has called `show_progress`.
class Progress {
 public:
  /// Shows as "replaying 3 of 10 launches", or with no unit as "replaying 30%". A total of zero
  /// means unknown, and shows as "sweeping setting 3". The strings must outlive this object.
  explicit Progress(std::string_view activity, std::uint64_t total = 0, std::string_view unit = {});
  /// For work that keeps its own count. `done` is called from another thread.
  Progress(std::string_view activity, std::uint64_t total, std::string_view unit,
           std::function<std::uint64_t()> done);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Any thread may call it.
  void advance(std::uint64_t amount = 1) { done_.fetch_add(amount, std::memory_order_relaxed); }
  std::string text() const;

 private:
  std::string_view activity_;
  std::uint64_t total_;
  std::string_view unit_;
  std::atomic<std::uint64_t> done_ = 0;
  std::function<std::uint64_t()> count_;
};

/// Turns progress on. On a terminal the line is redrawn in place, and erased at the end. Elsewhere,
/// as in a log, a line is added now and then.
void show_progress();

/// Whether a descriptor is a terminal that understands escape sequences.
bool is_capable_terminal(int descriptor);

}  // namespace ptxstep
