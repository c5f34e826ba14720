#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/digest.hpp"
#include "capture/frameworks/common/python_site.hpp"
#include "capture/frameworks/common/recent_values.hpp"

namespace ptxstep {

/// The host's call stack at a launch: the Python frames if there are any, or else the native ones.
class CallSite {
 public:
  CallSite(std::span<const HostLine> python_frames, std::span<const std::string> library_folders);
  explicit CallSite(std::vector<const void*> addresses) : return_addresses_(std::move(addresses)) {}

  const std::vector<const void*>& return_addresses() const { return return_addresses_; }
  /// Returns the frames, innermost first, except those of the driver, CUPTI and ptxstep. Safe from
  /// any thread.
  const std::vector<std::string>& frames() const;

  bool is_in_python() const { return return_addresses_.empty(); }
  /// The user's own line, or else the nearest to one. Nothing for a native stack.
  const std::optional<HostLine>& host_line() const { return host_line_; }
  bool has_users_line() const { return has_users_line_; }
  const std::optional<TritonFrame>& triton_frame() const { return triton_frame_; }

 private:
  void name_native_frames() const;

  std::vector<const void*> return_addresses_;
  /// Symbolizing an address in a large library takes a millisecond, so it is done once, on demand.
  mutable std::once_flag has_names_;
  mutable std::vector<std::string> frames_;
  std::optional<HostLine> host_line_;
  bool has_users_line_ = false;
  std::optional<TritonFrame> triton_frame_;
};

/// Programs launch from the same few places again and again, and walking a stack costs several
/// times what a launch does. So each place is walked once, and recognised from then on. Safe from
/// any thread.
class CallSites {
 public:
  /// Returns the caller's call site, which lives as long as this object. Returns null for a new
  /// site once the limit on sites is reached.
  const CallSite* here();
  /// Null if the thread has no Python frames. See python_stack.hpp for `thread`.
  const CallSite* in_python(const void* thread = nullptr);

  /// The files below this folder are not the user's.
  void add_library_folder(const std::string& folder);

 private:
  struct NativeSite {
    const CallSite* site = nullptr;
    /// Where each return address lay on the stack.
    std::vector<const void* const*> slots;

    bool is_current() const;
  };

  const CallSite* native_site();
  const CallSite* python_site(std::uint64_t hash, const void* thread);

  std::mutex mutex_;
  std::vector<std::string> library_folders_;
  RecentValues<std::uint64_t, const CallSite*, 256> recent_python_sites_;
  std::deque<CallSite> sites_;
  std::unordered_map<std::uint64_t, const CallSite*> python_sites_;
  std::unordered_multimap<const void*, NativeSite> native_sites_;  ///< By the stack's depth.
  /// A stack that cannot be recognised in place is unwound each time and looked up here.
  std::unordered_map<Digest, const CallSite*, DigestHash> walked_sites_;
};

}  // namespace ptxstep
