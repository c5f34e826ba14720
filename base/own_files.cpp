#include "base/own_files.hpp"

#include "base/process.hpp"
#include "base/shared_library.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

/// ptxstep's binaries lie at most two deep, as in lib/ptxstep. Only its Python module lies deeper,
/// in lib/python3.N/site-packages/ptxstep.
std::optional<fs::path> own_ancestor_holding(const fs::path& relative) {
  fs::path folder = own_folder();
  for (int depth = folder.filename() == "ptxstep" ? 4 : 2; depth != 0; --depth) {
    folder = folder.parent_path();
    std::error_code unreadable;
    if (fs::exists(folder / relative, unreadable)) {
      return folder;
    }
  }
  return std::nullopt;
}

}  // namespace

fs::path own_folder() {
  const auto file = file_mapped_at(reinterpret_cast<const void*>(&own_folder));
  // For the main program the loader reports the name as it was typed, which may not be a path.
  const bool is_library = file && contains(file->filename().string(), ".so");
  return (is_library ? fs::weakly_canonical(*file) : own_executable()).parent_path();
}

std::optional<fs::path> own_prefix() {
  return own_ancestor_holding("lib/ptxstep/libptxstep_inject.so");
}

std::optional<fs::path> find_examples() {
  for (const fs::path examples : {"share/ptxstep/examples", "examples"}) {
    if (const auto root = own_ancestor_holding(examples / "stpmv")) {
      return *root / examples;
    }
  }
  return std::nullopt;
}

}  // namespace ptxstep
