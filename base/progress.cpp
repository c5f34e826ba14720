#include "base/progress.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/parallel.hpp"

namespace ptxstep {
namespace {

class ProgressLine {
 public:
  ~ProgressLine() {
    {
      const std::scoped_lock lock(mutex_);
      is_ending_ = true;
    }
    ending_.notify_one();
  }

  void add(const Progress& work) {
    const std::scoped_lock lock(mutex_);
    if (works_.empty()) {
      is_wanted_since_ = Clock::now();
    }
    works_.push_back(&work);
    if (!drawer_.valid()) {
      drawer_ = start_in_background([this] { keep_drawing(); });
    }
  }

  void remove(const Progress& work) {
    const std::scoped_lock lock(mutex_);
    std::erase(works_, &work);
    if (works_.empty() && std::exchange(is_on_screen_, false)) {
      std::fputs("\r\x1b[K", stderr);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static std::size_t columns() {
    winsize size{};
    return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : 80;
  }

  static bool is_in_background() {
    const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != ::getpgrp();
  }

  void keep_drawing() {
    using namespace std::chrono_literals;
    const bool redraws = is_capable_terminal(STDERR_FILENO);
    std::unique_lock lock(mutex_);
    Clock::time_point next_line;
    while (!ending_.wait_for(lock, 200ms, [&] { return is_ending_; })) {
      const Clock::time_point now = Clock::now();
      if (works_.empty() || now - is_wanted_since_ < (redraws ? 1s : 10s)) {
        continue;
      }
      if (redraws && !is_in_background()) {
        std::fputs(fmt::format("\r{:.{}}\x1b[K", line(now), columns() - 1).c_str(), stderr);
        is_on_screen_ = true;
      } else if (!redraws && now >= next_line) {
        std::fputs(fmt::format("ptxstep: {}\n", line(now)).c_str(), stderr);
        next_line = now + 30s;
      }
    }
  }

  std::string line(Clock::time_point now) const {
    std::string text;
    for (const Progress* work : works_) {
      text += (text.empty() ? "" : ": ") + work->text();
    }
    const auto taken = std::chrono::duration_cast<std::chrono::seconds>(now - is_wanted_since_);
    return fmt::format("{} ({} s)", text, taken.count());
  }

  std::mutex mutex_;
  std::vector<const Progress*> works_;
  Clock::time_point is_wanted_since_;
  bool is_on_screen_ = false;
  bool is_ending_ = false;
  std::condition_variable ending_;
  std::future<void> drawer_;  ///< Declared last, so that its thread is joined first.
};

std::optional<ProgressLine> progress_line;

}  // namespace

Progress::Progress(std::string_view activity, std::uint64_t total, std::string_view unit)
    : Progress(activity, total, unit, nullptr) {}

Progress::Progress(std::string_view activity, std::uint64_t total, std::string_view unit,
                   std::function<std::uint64_t()> done)
    : activity_(activity), total_(total), unit_(unit), count_(std::move(done)) {
  if (progress_line) {
    progress_line->add(*this);
  }
}

Progress::~Progress() {
  if (progress_line) {
    progress_line->remove(*this);
  }
}

std::string Progress::text() const {
  const std::uint64_t done = count_ ? count_() : done_.load(std::memory_order_relaxed);
  if (total_ == 0 && !unit_.empty()) {
    return fmt::format("{} {} {}", activity_, unit_, done);
  }
  if (total_ <= 1) {
    return std::string(activity_);
  }
  if (unit_.empty()) {
    return fmt::format(
        "{} {:.0f}%", activity_,
        100 * static_cast<double>(std::min(done, total_)) / static_cast<double>(total_));
  }
  return fmt::format("{} {} of {} {}", activity_, std::min(done, total_), total_, unit_);
}

bool is_capable_terminal(int descriptor) {
  return ::isatty(descriptor) != 0 && environment_variable("TERM") != "dumb";
}

void show_progress() {
  if (!progress_line) {
    progress_line.emplace();
  }
}

}  // namespace ptxstep
