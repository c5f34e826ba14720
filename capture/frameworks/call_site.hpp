#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/digest.hpp"

namespace ptxstep {

/// Where the host is when it launches: Python's frames if it has any, and else the native ones.
struct CallSite {
  std::vector<std::string> python_frames;
  std::vector<const void*> return_addresses;

  /// The innermost first, without the driver's, CUPTI's and ptxstep's own.
  std::vector<std::string> frames() const;
};

/// Programs launch from the same few places again and again, and walking a stack costs several
/// times what a launch does. So each place is walked once, and recognised from then on.
class CallSites {
 public:
  std::shared_ptr<const CallSite> here();

 private:
  struct NativeSite {
    std::shared_ptr<const CallSite> site;
    /// Where each return address lay on the stack.
    std::vector<const void* const*> slots;

    bool is_current() const;
  };

  std::shared_ptr<const CallSite> native_site();

  std::vector<std::uintptr_t> python_identity_;
  std::unordered_map<Digest, std::shared_ptr<const CallSite>, DigestHash> python_sites_;
  std::unordered_multimap<const void*, NativeSite> native_sites_;  ///< By the stack's depth.
};

}  // namespace ptxstep
