// Saves what a program passes to NVRTC in files in capture's control folder, and leaves a note
// there if the program detaches CUPTI.
//
// CUPTI does not see NVRTC, and programs find its functions with dlsym, which LD_PRELOAD does not
// catch. So this is a loader auditor (LD_AUDIT). It has a C library of its own, which knows nothing
// of the program's threads, so it allocates nothing and makes only system calls.

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/frameworks/static_tls.hpp"
#include "capture/frameworks/xla/line_info_flag.hpp"
#include "capture/protocol/compilation_fields.hpp"

namespace ptxstep {
namespace {

const char* watcher_folder = nullptr;
/// Only the first NVRTC that the program loads is watched.
void* nvrtc_library = nullptr;
void* xla_library = nullptr;
decltype(&nvrtcCreateProgram) real_create = nullptr;
decltype(&nvrtcAddNameExpression) real_add_name = nullptr;
decltype(&nvrtcCompileProgram) real_compile = nullptr;
int (*real_finalize)() = nullptr;
std::atomic<std::uint64_t> compilations_finished = 0;

using PathText = std::array<char, 4200>;

/// "FOLDER/<stem><process>-<number>".
PathText record_path(std::string_view stem, std::uint64_t number) {
  PathText path{};
  char* end = ::stpncpy(path.data(), watcher_folder, 4096);
  *end++ = '/';
  end = static_cast<char*>(::mempcpy(end, stem.data(), stem.size()));
  end = std::to_chars(end, end + 24, ::getpid()).ptr;
  *end++ = '-';
  std::to_chars(end, end + 24, number);
  return path;
}

PathText unfinished_path(nvrtcProgram program) {
  return record_path("compiling-", reinterpret_cast<std::uint64_t>(program));
}

class RecordFile {
 public:
  RecordFile(nvrtcProgram program, int flags)
      : file_(::open(unfinished_path(program).data(), flags | O_WRONLY | O_APPEND | O_CLOEXEC,
                     0600)) {}
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;
  ~RecordFile() { ::close(file_); }

  /// Write errors are ignored, since the reader detects a truncated field.
  void add(CompilationField kind, std::string_view text) const {
    const std::array<std::uint64_t, 2> head{static_cast<std::uint64_t>(kind), text.size()};
    [[maybe_unused]] const bool written = ::write(file_, head.data(), sizeof head) > 0 &&
                                          ::write(file_, text.data(), text.size()) > 0;
  }

  void add_output(CompilationField kind, nvrtcProgram program, const char* size_function,
                  const char* function) const {
    const auto get_size =
        reinterpret_cast<decltype(&nvrtcGetPTXSize)>(::dlsym(nvrtc_library, size_function));
    const auto get = reinterpret_cast<decltype(&nvrtcGetPTX)>(::dlsym(nvrtc_library, function));
    std::size_t size = 0;
    if (!get_size || !get || get_size(program, &size) != NVRTC_SUCCESS || size == 0) {
      return;
    }
    void* memory =
        ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED && get(program, static_cast<char*>(memory)) == NVRTC_SUCCESS) {
      add(kind, {static_cast<char*>(memory), size});
    }
    ::munmap(memory, size);
  }

 private:
  int file_;
};

nvrtcResult watch_create(nvrtcProgram* program, const char* source, const char* name, int count,
                         const char* const* headers, const char* const* names) {
  const nvrtcResult result = real_create(program, source, name, count, headers, names);
  if (result == NVRTC_SUCCESS) {
    const RecordFile file(*program, O_CREAT | O_TRUNC);
    file.add(CompilationField::FileName, name && *name != '\0' ? name : "default_program");
    file.add(CompilationField::FileText, source);
    for (int i = 0; i < count; ++i) {
      file.add(CompilationField::FileName, names[i]);
      file.add(CompilationField::FileText, headers[i]);
    }
  }
  return result;
}

nvrtcResult watch_add_name(nvrtcProgram program, const char* expression) {
  const nvrtcResult result = real_add_name(program, expression);
  if (result == NVRTC_SUCCESS) {
    RecordFile(program, 0).add(CompilationField::Instantiation, expression);
  }
  return result;
}

/// CuPy's own setting for line information turns optimisation off too, so NVRTC's is used.
bool lacks_cupys_lines(std::span<const char* const> options) {
  const auto is_cupys = [](const char* each) { return std::strstr(each, "/cupy/_core/include"); };
  const auto decides_it = [](std::string_view each) {
    return each == "-lineinfo" || each == "--generate-line-info" || each == "-G" ||
           each == "--device-debug" || each == "-dlto" || each == "--dlink-time-opt";
  };
  return std::ranges::any_of(options, is_cupys) && std::ranges::none_of(options, decides_it);
}

nvrtcResult watch_compile(nvrtcProgram program, int count, const char* const* options) {
  std::array<const char*, 256> with_lines{};
  if (const auto given = std::span(options, std::max(count, 0));
      given.size() < with_lines.size() && lacks_cupys_lines(given)) {
    *std::ranges::copy(given, with_lines.begin()).out = "--generate-line-info";
    options = with_lines.data();
    ++count;
  }
  const nvrtcResult result = real_compile(program, count, options);
  if (result == NVRTC_SUCCESS) {
    const RecordFile file(program, 0);
    for (int i = 0; i < count; ++i) {
      file.add(CompilationField::Option, options[i]);
    }
    file.add_output(CompilationField::Ptx, program, "nvrtcGetPTXSize", "nvrtcGetPTX");
    file.add_output(CompilationField::Cubin, program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
    ::rename(unfinished_path(program).data(),
             record_path(finished_compilation_stem, compilations_finished++).data());
  }
  return result;
}

/// Records a call of cuptiFinalize. The guest sees neither that call nor any after it.
int watch_finalize() {
  PathText path{};
  char* end = ::stpncpy(path.data(), watcher_folder, 4096);
  *end++ = '/';
  end = static_cast<char*>(::mempcpy(end, lost_guest_stem.data(), lost_guest_stem.size()));
  std::to_chars(end, end + 24, ::getpid());
  const int file = ::open(path.data(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  [[maybe_unused]] const auto written = ::write(file, cupti_detached.data(), cupti_detached.size());
  ::close(file);
  return real_finalize();
}

template <typename Function>
std::uintptr_t divert(Function*& real, std::uintptr_t address, Function* watcher) {
  real = reinterpret_cast<Function*>(address);  // NOLINT(performance-no-int-to-ptr)
  return reinterpret_cast<std::uintptr_t>(watcher);
}

}  // namespace
}  // namespace ptxstep

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter):
// <link.h> declares these.
#pragma GCC visibility push(default)

extern "C" unsigned la_version(unsigned version) {
  ptxstep::watcher_folder = std::getenv(ptxstep::control_folder_variable);
  return version;
}

extern "C" unsigned la_objopen(link_map* object, Lmid_t /*space*/, std::uintptr_t* /*cookie*/) {
  using namespace ptxstep;
  const bool is_capturing = watcher_folder != nullptr && *watcher_folder != '\0';
  make_way_for_static_tls(*object);
  if (is_capturing && (std::strstr(object->l_name, "/libcupti.so") != nullptr ||
                       std::string_view(object->l_name).ends_with("/libc.so.6"))) {
    return LA_FLG_BINDTO;
  }
  if (is_capturing && is_xla_that_knows_the_flag(object->l_name)) {
    xla_library = object;
  }
  if (is_capturing && nvrtc_library == nullptr &&
      std::strstr(object->l_name, "/libnvrtc.so") != nullptr) {
    nvrtc_library = object;
    return LA_FLG_BINDTO;
  }
  return is_capturing ? LA_FLG_BINDFROM : 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): the loader chose the name.
extern "C" std::uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned /*index*/, std::uintptr_t* user,
                                       std::uintptr_t* definer, unsigned* /*flags*/,
                                       const char* text) {
  using namespace ptxstep;
  if (std::string_view(text) == "cuptiFinalize" &&
      (real_finalize == nullptr ||
       reinterpret_cast<std::uintptr_t>(real_finalize) == symbol->st_value)) {
    return divert(real_finalize, symbol->st_value, &watch_finalize);
  }
  // An object's cookie starts as the address of its link map.
  if (*user == reinterpret_cast<std::uintptr_t>(xla_library) &&
      std::string_view(text) == "getenv") {
    return divert(real_getenv, symbol->st_value, &getenv_with_line_info);
  }
  const std::string_view name =
      *definer == reinterpret_cast<std::uintptr_t>(nvrtc_library) ? text : "";
  if (name == "nvrtcCreateProgram") {
    return divert(real_create, symbol->st_value, &watch_create);
  }
  if (name == "nvrtcAddNameExpression") {
    return divert(real_add_name, symbol->st_value, &watch_add_name);
  }
  return name == "nvrtcCompileProgram" ? divert(real_compile, symbol->st_value, &watch_compile)
                                       : symbol->st_value;
}

extern "C" void la_activity(std::uintptr_t* /*cookie*/, unsigned activity) {
  ptxstep::start_up.is_over |= activity == LA_ACT_CONSISTENT && ptxstep::start_up.objects > 2;
}

extern "C" unsigned la_objclose(std::uintptr_t* cookie) {
  if (*cookie == reinterpret_cast<std::uintptr_t>(ptxstep::nvrtc_library)) {
    ptxstep::nvrtc_library = nullptr;
  }
  return 0;
}

#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)
