#pragma once

// With an auditor, glibc fixes the size of static TLS before it loads the program's libraries. A
// library that needs much of it, such as jemalloc or ThreadSanitizer, then keeps the program from
// starting. Such a program is restarted without the auditor before any of its own code has run.
// Capture then loses only the source of what the program compiles with NVRTC.

#include <array>
#include <cstring>
#include <span>
#include <string_view>

#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

namespace ptxstep {

struct StartUp {
  char** arguments = nullptr;
  char** environment = nullptr;
  std::size_t objects = 0;
  std::size_t static_tls_bytes = 0;
  bool is_over = false;
};

inline StartUp start_up;

/// glibc passes these to a library's constructors.
[[gnu::constructor]] inline void note_arguments(int /*count*/, char** arguments,
                                                char** environment) {
  start_up.arguments = arguments;
  start_up.environment = environment;
}

inline std::size_t static_tls_size_of(const link_map& library) {
  bool is_static = false;
  for (const ElfW(Dyn)* entry = library.l_ld; entry != nullptr && entry->d_tag != DT_NULL;
       ++entry) {
    is_static = is_static || (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_STATIC_TLS) != 0);
  }
  // A relocated library has its ELF header at its load address.
  if (!is_static || library.l_addr == 0) {
    return 0;
  }
  // NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as numbers.
  const auto& header = *reinterpret_cast<const ElfW(Ehdr)*>(library.l_addr);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(library.l_addr + header.e_phoff);
  // NOLINTEND(performance-no-int-to-ptr)
  for (const ElfW(Phdr) & segment : std::span(segments, header.e_phnum)) {
    if (segment.p_type == PT_TLS) {
      return segment.p_memsz;
    }
  }
  return 0;
}

/// Returns only if the restart fails.
inline void restart_without_auditor() {
  std::array<char, 4097> program{};
  // If the loader was run as the program, its original arguments are lost.
  if (::getauxval(AT_BASE) == 0 || start_up.environment == nullptr ||
      ::readlink("/proc/self/exe", program.data(), program.size() - 1) < 0) {
    return;
  }
  constexpr std::string_view variable = "LD_AUDIT=";
  for (char** entry = start_up.environment; *entry != nullptr; ++entry) {
    // Our auditor comes first in the list.
    const std::string_view text = *entry;
    const std::size_t end = std::min(text.find(':'), text.size());
    if (text.starts_with(variable) && text.substr(0, end).ends_with("libptxstep_audit.so")) {
      std::memmove(*entry + variable.size(), *entry + end, text.size() - end + 1);
      ::execve(program.data(), start_up.arguments, start_up.environment);
    }
  }
}

/// Called for each object that the loader opens. Restarts the program if static TLS would run out.
inline void make_way_for_static_tls(const link_map& object) {
  // glibc leaves a little over 1,600 bytes, and the C library takes some.
  constexpr std::size_t max_bytes = 768;
  ++start_up.objects;
  if (!start_up.is_over && *object.l_name != '\0') {
    start_up.static_tls_bytes += static_tls_size_of(object);
    if (start_up.static_tls_bytes > max_bytes) {
      restart_without_auditor();
    }
  }
}

}  // namespace ptxstep
