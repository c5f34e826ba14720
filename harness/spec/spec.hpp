#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// A buffer of a spec, with its contents made or read.
struct BufferSpec {
  std::string name;   ///< Safe to use as a file name.
  std::string place;  ///< For messages, such as "scale.json:7:5: buffers.x".
  ElementType type = ElementType::U8;
  Blob contents;
  bool poisoned = false;
  std::string view;  ///< As written, or as a file's shape implies. It has not been parsed.
  bool type_is_from_file = false;  ///< The spec does not state it.
};

/// A pointer inside an argument, to be filled in when the buffers have addresses.
struct PointerSpec {
  std::uint32_t position = 0;  ///< In the argument's bytes.
  std::size_t buffer = 0;      ///< In Spec::buffers.
  std::uint64_t byte_offset = 0;
  bool type_is_from_file = false;  ///< Copied from the buffer's BufferSpec.
};

/// A texture or surface whose handle goes inside an argument. Its address and handle are not set.
struct TextureSpec {
  std::uint32_t position = 0;  ///< In the argument's bytes.
  std::size_t buffer = 0;      ///< In Spec::buffers.
  Texture texture;
};

/// One kernel argument, laid out as C++ lays it out, with zeros for padding and pointers.
struct ArgumentSpec {
  std::string name;  ///< Empty unless the spec gave one.
  std::string place;
  bool is_struct = false;
  Bytes bytes;
  std::vector<Field> fields;
  std::vector<PointerSpec> pointers;
  std::vector<TextureSpec> textures;
};

struct LaunchSpec {
  std::string place;
  std::string kernel;  ///< Empty means the source's only kernel.
  LaunchShape shape;
  std::vector<ArgumentSpec> arguments;
  LaunchOrder order{};
  std::uint64_t heap_bytes = default_heap_bytes;
};

/// A launch spec that has been checked in every way that needs no compiler.
struct Spec {
  fs::path source;
  fs::path folder;  ///< What relative paths in `options` are relative to.
  Defines defines;
  std::vector<std::string> options;
  std::vector<BufferSpec> buffers;
  std::vector<LaunchSpec> launches;
};

/// Reads a spec file. Throws InputError naming the file, line, column and key.
Spec read_spec(const fs::path& path);
/// The same for text in memory. `path` is for messages and for relative paths.
Spec parse_spec(std::string text, const fs::path& path);

/// The flags of `run FILE.cu --kernel K --grid … --block … --arg …`, as typed.
struct SpecFlags {
  fs::path source;
  std::string kernel;
  std::string grid;
  std::string block;
  std::string shared_bytes;
  std::vector<std::string> arguments;
};

Spec spec_from_flags(const SpecFlags& flags);
Dim3 grid_from_flag(const std::string& text);

}  // namespace ptxstep
