#include "capture/supervisor/capture_log.hpp"

#include <cstdio>

#include "base/escape.hpp"

namespace ptxstep {

void tell_user(const std::string& text) {
  std::fputs(fmt::format("ptxstep: {}\n", printable_message(text)).c_str(), stderr);
}

void CaptureLog::update(const std::function<void(CaptureResult&)>& change) {
  const std::lock_guard lock(mutex_);
  change(result_);
}

CaptureResult CaptureLog::result() const {
  const std::lock_guard lock(mutex_);
  return result_;
}

void CaptureLog::warn(const std::string& text) {
  update([&](CaptureResult& result) { result.warnings.push_back(text); });
  tell_user("warning: " + text);
}

bool CaptureLog::claim(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return claimed_.insert(name).second;
}

std::size_t CaptureLog::add_failure(const Finding& finding) {
  const std::lock_guard lock(mutex_);
  result_.failures.push_back({finding});
  return result_.failures.size() - 1;
}

}  // namespace ptxstep
