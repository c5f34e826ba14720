#include "capture/inject/call_site.hpp"

#include <cstring>

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {
namespace {

constexpr int most_frames = 24;

template <typename T>
T member_at(const void* object, std::size_t offset) {
  T value{};
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

/// Reads this thread's own frames, which cannot change under it. Frameworks launch with the
/// interpreter's lock released, and taking it here could deadlock, so Python's API is of no use and
/// the offsets are those of CPython 3.12's structures.
class PythonStack {
 public:
  PythonStack()
      : thread_state_(
            reinterpret_cast<void* (*)()>(::dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState"))),
        line_of_(reinterpret_cast<int (*)(const void*)>(
            ::dlsym(RTLD_DEFAULT, "PyUnstable_InterpreterFrame_GetLine"))) {
    const auto* version = static_cast<const unsigned long*>(::dlsym(RTLD_DEFAULT, "Py_Version"));
    // A build that traces references has larger objects.
    is_readable_ = version != nullptr && *version >> 16 == 0x030C && thread_state_ != nullptr &&
                   line_of_ != nullptr && ::dlsym(RTLD_DEFAULT, "_Py_ForgetReference") == nullptr;
  }

  std::string frames() const {
    const void* state = is_readable_ ? thread_state_() : nullptr;
    const void* calls = state ? member_at<const void*>(state, 56) : nullptr;
    const void* frame = calls ? member_at<const void*>(calls, 0) : nullptr;
    std::string text;
    for (int count = 0; frame && count < most_frames;
         frame = member_at<const void*>(frame, 8), ++count) {
      const auto* code = member_at<const void*>(frame, 0);
      if (const std::string_view file = ascii_text(member_at<const void*>(code, 112));
          file != "<shim>") {
        text += fmt::format("{}:{} in {}\n", file, line_of_(frame),
                            ascii_text(member_at<const void*>(code, 120)));
      }
    }
    return text;
  }

 private:
  static std::string_view ascii_text(const void* string) {
    constexpr unsigned compact_and_ascii = 0x60;
    if ((member_at<unsigned>(string, 32) & compact_and_ascii) != compact_and_ascii) {
      return "?";
    }
    return {static_cast<const char*>(string) + 40, member_at<std::size_t>(string, 16)};
  }

  void* (*thread_state_)();
  int (*line_of_)(const void*);
  bool is_readable_ = false;
};

}  // namespace

CallSite CallSite::here() {
  static const PythonStack python;
  CallSite site;
  site.python_frames_ = python.frames();
  if (site.python_frames_.empty()) {
    site.addresses_.resize(most_frames);
    site.addresses_.resize(
        static_cast<std::size_t>(::backtrace(site.addresses_.data(), most_frames)));
  }
  return site;
}

std::vector<std::string> CallSite::frames() const {
  const auto lines = split(python_frames_, '\n');
  std::vector<std::string> frames(lines.begin(), std::prev(lines.end()));
  for (const void* address : addresses_) {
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
      frames.push_back(fmt::format("{}+{:#x}{}", file, offset,
                                   info.dli_sname ? " in " + display_name(info.dli_sname) : ""));
    }
  }
  return frames;
}

}  // namespace ptxstep
