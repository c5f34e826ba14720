#pragma once

#include <map>
#include <optional>

#include "base/files.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

/// Whether the extension is ".py", in any letter case.
bool is_triton_source(const fs::path& path);

/// Compiles recorded Triton launches again from a Python file. Triton does that in a child process,
/// which runs python/ptxstep/_triton/recompile.py.
class TritonRecompiler {
 public:
  /// `options` are the -D options, which replace recorded arguments. An `architecture` of 0 means
  /// the recording's. Without `has_new_grid`, a changed block size is refused.
  TritonRecompiler(fs::path file, const std::vector<std::string>& options, int architecture,
                   bool has_new_grid);

  /// Call it for each launch, and then `compile` once, since Python is slow to start.
  void add(const Launch& launch);
  void compile();

  /// The launch with the new code, block and parameters. Empty if the file lacks its kernel.
  std::optional<Launch> apply(const Launch& launch, const std::optional<Dim3>& grid) const;

  /// Says what was compiled, with which constants.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  fs::path file_;
  std::string text_;
  Json request_;
  std::map<std::shared_ptr<const Code>, std::size_t> recorded_codes_;
  std::vector<std::shared_ptr<const Code>> codes_;
  std::map<std::uint64_t, Json> launches_;  ///< By number.
  std::vector<std::string> notes_;
};

}  // namespace ptxstep
