#include "capture/frameworks/common/call_site.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "capture/frameworks/common/python_stack.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t max_call_frames = 32;
constexpr std::size_t max_known_sites = 65536;

struct StackWalk {
  std::vector<const void*> addresses;
  std::vector<const void* const*> slots;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* data) {
  StackWalk& walk = *static_cast<StackWalk*>(data);
  // NOLINTBEGIN(performance-no-int-to-ptr): the unwinder gives addresses as numbers.
  if (const auto address = _Unwind_GetIP(frame); address != 0) {
    walk.addresses.push_back(reinterpret_cast<const void*>(address));
    walk.slots.push_back(reinterpret_cast<const void* const*>(_Unwind_GetCFA(frame)) - 1);
  }
  // NOLINTEND(performance-no-int-to-ptr)
  return walk.addresses.size() < max_call_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

}  // namespace

CallSite::CallSite(std::span<const HostLine> python_frames,
                   std::span<const std::string> library_folders)
    : host_line_(users_line_in(python_frames, library_folders)),
      has_users_line_(host_line_.has_value()),
      triton_frame_(triton_frame_in(python_frames)) {
  host_line_ = host_line_ ? host_line_ : nearest_line_in(python_frames);
  for (const HostLine& frame :
       python_frames.first(std::min(python_frames.size(), max_call_frames))) {
    frames_.push_back(fmt::format("{}:{} in {}", frame.file, frame.line, frame.function));
  }
}

// Each return address determines its frame's size, and so the next slot. Checking from the
// innermost frame outwards therefore reads only live slots.
[[gnu::no_sanitize_address]] bool CallSites::NativeSite::is_current() const {
  // Slot 0 belongs to the call of the unwinder itself.
  for (std::size_t i = 1; i < slots.size(); ++i) {
    if (*slots[i] != site->return_addresses()[i]) {
      return false;
    }
  }
  return true;
}

[[gnu::noinline]] const CallSite* CallSites::native_site() {
  const std::lock_guard lock(mutex_);
  const void* depth = __builtin_frame_address(0);
  for (auto [each, end] = native_sites_.equal_range(depth); each != end; ++each) {
    if (each->second.is_current()) {
      return each->second.site;
    }
  }
  StackWalk walk;
  _Unwind_Backtrace(add_frame, &walk);
  const Digest identity = digest_of(std::as_bytes(std::span(walk.addresses)));
  if (!walked_sites_.contains(identity) && sites_.size() == max_known_sites) {
    return nullptr;
  }
  const CallSite*& site = walked_sites_[identity];
  if (site == nullptr) {
    site = &sites_.emplace_back(std::move(walk.addresses));
  }
  const NativeSite walked{site, std::move(walk.slots)};
  // is_current fails on platforms that do not keep return addresses at the top of each frame.
  if (walked.is_current() && native_sites_.size() < max_known_sites) {
    native_sites_.emplace(depth, walked);
  }
  return walked.site;
}

[[gnu::noinline]] const CallSite* CallSites::python_site(std::uint64_t hash, const void* thread) {
  if (!python_sites_.contains(hash)) {
    if (sites_.size() == max_known_sites) {
      return nullptr;
    }
    python_sites_[hash] = &sites_.emplace_back(read_python_stack(thread), library_folders_);
  }
  recent_python_sites_.add(hash, python_sites_.at(hash));
  return python_sites_.at(hash);
}

[[gnu::hot]] const CallSite* CallSites::in_python(const void* thread) {
  const std::uint64_t hash = hash_python_stack(thread);
  if (hash == 0) {
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  const CallSite* site = recent_python_sites_.find(hash);
  return site != nullptr ? site : python_site(hash, thread);
}

[[gnu::hot]] const CallSite* CallSites::here() {
  const CallSite* site = in_python();
  return site != nullptr ? site : native_site();
}

void CallSites::add_library_folder(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  library_folders_.push_back(folder + "/");
}

const std::vector<std::string>& CallSite::frames() const {
  std::call_once(has_names_, [this] { name_native_frames(); });
  return frames_;
}

void CallSite::name_native_frames() const {
  for (const void* address : return_addresses_) {
    Dl_info info{};
    void* map = nullptr;
    if (::dladdr1(address, &info, &map, RTLD_DL_LINKMAP) == 0) {
      continue;
    }
    const std::string file = fs::path(info.dli_fname).filename();
    if (!file.starts_with("libcuda.so") && !file.starts_with("libcupti") &&
        !file.starts_with("libptxstep")) {
      // The offset is that of the call itself, as addr2line takes it.
      const std::uintptr_t offset =
          reinterpret_cast<std::uintptr_t>(address) - static_cast<const link_map*>(map)->l_addr - 1;
      frames_.push_back(fmt::format("{}+{:#x}{}", file, offset,
                                    info.dli_sname ? " in " + display_name(info.dli_sname) : ""));
    }
  }
}

}  // namespace ptxstep
