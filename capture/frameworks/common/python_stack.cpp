// Frameworks launch with the GIL released, and taking it here could deadlock. So Python's
// structures are read directly, which is safe since only a thread itself changes its frames.

#include "capture/frameworks/common/python_stack.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include <dlfcn.h>

#include "base/text.hpp"
#include "capture/frameworks/common/foreign_memory.hpp"

namespace ptxstep {
namespace {

/// Byte offsets in one version's structures.
struct PythonLayout {
  std::string_view version;
  std::size_t frame_in_thread = 0;
  std::optional<std::size_t> frame_in_call;  ///< Set if the thread points to a C frame first.
  std::size_t previous = 0;
  std::size_t code = 0;
  std::size_t position = 0;
  std::size_t file_name = 0;  ///< The function's name follows it.
  std::size_t ascii_text = 0;
  std::size_t wide_text = 0;
  /// Where a code object's instructions start, if a frame's position is a pointer to one.
  std::size_t instructions = 0;
  std::size_t locals = 0;
};

/// Deeper frames are not read.
constexpr std::size_t max_python_frames = 256;

constexpr std::array<PythonLayout, 6> python_layouts{{
    {"3.9.", 24, {}, 24, 32, 104, 104, 48, 72, 0, 360},
    {"3.10.", 24, {}, 24, 32, 96, 104, 48, 72, 0, 352},
    {"3.11.", 56, 8, 48, 32, 56, 112, 48, 72, 184, 72},
    {"3.12.", 56, 0, 8, 0, 56, 112, 40, 56, 192, 72},
    {"3.13.", 72, {}, 8, 0, 56, 112, 40, 56, 200, 72},
    {"3.14.", 72, {}, 8, 0, 56, 112, 40, 56, 208, 80},
}};

/// The low bits of a reference in a frame are tags.
const char* untagged(const char* reference) {
  return reference - reinterpret_cast<std::uintptr_t>(reference) % alignof(void*);
}

template <typename T>
T* python_symbol(const char* name) {
  return reinterpret_cast<T*>(::dlsym(RTLD_DEFAULT, name));
}

void append_code_point(std::string& text, std::uint32_t point) {
  unsigned following = 0;
  for (const std::uint32_t limit : {0x80U, 0x800U, 0x10000U}) {
    following += point >= limit ? 1 : 0;
  }
  constexpr std::array<unsigned, 4> leads{0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(leads[following] | point >> (6 * following));
  for (unsigned left = following; left-- > 0;) {
    text += static_cast<char>(0x80U | (point >> (6 * left) & 0x3FU));
  }
}

struct PythonFrame {
  const char* address = nullptr;
  const char* code = nullptr;
  std::uintptr_t position = 0;
  const char* file = nullptr;
  const char* function = nullptr;
};

class Interpreter {
 public:
  [[gnu::noinline]] Interpreter() {
    const auto version = python_symbol<const char*()>("Py_GetVersion");
    const std::string_view text = version ? version() : "";
    // Free-threaded builds and those with Py_TRACE_REFS have larger objects, so the offsets differ.
    const bool is_plain = !contains(text, "free-threading") &&
                          python_symbol<void>("PyModule_Create2TraceRefs") == nullptr;
    for (const PythonLayout& layout : python_layouts) {
      if (is_plain && text.starts_with(layout.version)) {
        layout_ = &layout;
      }
    }
  }

  bool is_readable() const { return layout_ != nullptr && thread_state_ != nullptr; }
  const char* this_thread() const { return is_readable() ? thread_state_() : nullptr; }

  const char* innermost_frame(const void* given_thread) const {
    const char* thread = given_thread ? static_cast<const char*>(given_thread) : this_thread();
    const char* frame = thread ? member_of(thread, layout_->frame_in_thread) : nullptr;
    return frame && layout_->frame_in_call ? member_of(frame, *layout_->frame_in_call) : frame;
  }

  /// Goes outwards for as long as `visit` returns true.
  template <typename Visit>
  void for_each_frame(const void* thread, const Visit& visit) const {
    const char* frame = innermost_frame(thread);
    for (std::size_t left = max_python_frames; frame && left > 0;
         frame = member_of(frame, layout_->previous), --left) {
      // The interpreter's own frames have no code.
      const char* code = untagged(member_of(frame, layout_->code));
      if (code && member_of(code, sizeof(void*)) == code_type_ &&
          !visit(PythonFrame{frame, code,
                             layout_->instructions != 0
                                 ? member_of<std::uintptr_t>(frame, layout_->position)
                                 : member_of<unsigned>(frame, layout_->position),
                             member_of(code, layout_->file_name),
                             member_of(code, layout_->file_name + sizeof(void*))})) {
        return;
      }
    }
  }

  const char* first_argument_of(const PythonFrame& frame) const {
    return untagged(member_of(frame.address, layout_->locals));
  }

  /// `name` is ASCII.
  bool runs(const PythonFrame& frame, std::string_view name) const {
    return member_of<std::size_t>(frame.function, 16) == name.size() &&
           std::string_view(frame.function + layout_->ascii_text, name.size()) == name;
  }

  int line_of(const PythonFrame& frame) const {
    const auto first = reinterpret_cast<std::uintptr_t>(frame.code) + layout_->instructions;
    return layout_->instructions != 0
               ? line_at_offset_(frame.code, static_cast<int>(frame.position - first))
               : line_of_frame_(frame.address);
  }

  std::string text_of(const char* string) const {
    const auto state = member_of<unsigned>(string, 32);
    const bool is_compact = (state & 0x20U) != 0;
    const bool is_ascii = (state & 0x40U) != 0;
    const unsigned width = state >> 2U & 7U;
    const char* characters = string + (is_ascii ? layout_->ascii_text : layout_->wide_text);
    std::string text = is_compact ? "" : "?";
    for (std::size_t i = 0; is_compact && i < member_of<std::size_t>(string, 16); ++i) {
      std::uint32_t point = 0;
      std::memcpy(&point, characters + i * width, width);
      append_code_point(text, point);
    }
    return text;
  }

 private:
  const PythonLayout* layout_ = nullptr;
  const char* code_type_ = python_symbol<const char>("PyCode_Type");
  const char* (*thread_state_)() = python_symbol<const char*()>("PyGILState_GetThisThreadState");
  int (*line_at_offset_)(const void*,
                         int) = python_symbol<int(const void*, int)>("PyCode_Addr2Line");
  int (*line_of_frame_)(const void*) = python_symbol<int(const void*)>("PyFrame_GetLineNumber");
};

const Interpreter& interpreter() {
  static const Interpreter found;
  return found;
}

}  // namespace

void find_python() { interpreter(); }

bool python_stack_is_readable() { return interpreter().is_readable(); }
const void* this_python_thread() { return interpreter().this_thread(); }
const void* innermost_python_frame() { return interpreter().innermost_frame(nullptr); }

[[gnu::hot, gnu::flatten]] std::uint64_t hash_python_stack(const void* thread) {
  std::uint64_t hash = 0;
  const auto word = [](const char* pointer) { return std::bit_cast<std::uint64_t>(pointer); };
  interpreter().for_each_frame(thread, [&](const PythonFrame& frame) {
    // The names distinguish a code object from an earlier one at the same address.
    const std::uint64_t words = word(frame.code) + frame.position * 0x9E3779B97F4A7C15 +
                                word(frame.file) * 0x94D049BB133111EB +
                                word(frame.function) * 0xD6E8FEB86659FD93;
    hash = (hash ^ words) * 0xBF58476D1CE4E5B9;
    hash ^= hash >> 32U;
    return true;
  });
  return hash;
}

std::vector<HostLine> read_python_stack(const void* thread) {
  const Interpreter& python = interpreter();
  std::vector<HostLine> frames;
  python.for_each_frame(thread, [&](const PythonFrame& frame) {
    // Skip the frames that the interpreter inserts itself.
    if (std::string file = python.text_of(frame.file); file != "<shim>" && file != "__init__") {
      const auto line = static_cast<std::uint32_t>(std::max(python.line_of(frame), 0));
      frames.push_back({std::move(file), line, python.text_of(frame.function)});
    }
    return true;
  });
  return frames;
}

bool is_running_python_function(const void* thread, std::string_view function) {
  bool is_running = false;
  interpreter().for_each_frame(thread, [&](const PythonFrame& frame) {
    is_running = interpreter().runs(frame, function);
    return false;
  });
  return is_running;
}

[[gnu::hot]] std::size_t find_first_arguments(std::string_view function,
                                              std::span<PyObject*> found) {
  const Interpreter& python = interpreter();
  std::size_t count = 0;
  python.for_each_frame(nullptr, [&](const PythonFrame& frame) {
    if (python.runs(frame, function) && python.first_argument_of(frame) != nullptr) {
      found[count++] =
          reinterpret_cast<PyObject*>(const_cast<char*>(python.first_argument_of(frame)));
    }
    return count < found.size();
  });
  return count;
}

}  // namespace ptxstep
