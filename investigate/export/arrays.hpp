#pragma once

#include "investigate/export/array_file.hpp"
#include "replay/buffers/buffer_types.hpp"
#include "replay/buffers/output_folder.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

struct ArrayExportOptions {
  std::vector<std::string> names;  ///< As for `show`. Empty means every tensor and other buffer.
  LaunchRange launches;
  bool before = false;
  bool keep_bits = false;
  ViewChoices views;
};

struct ExportedArray {
  std::string file;
  std::string buffer;
  std::size_t launch = 0;
  /// Whether the contents are from before the launch: on request, or because it left no outputs.
  bool before = false;
  bool has_stand_ins = false;  ///< `shrink` replaced some of the buffer's values.
  TypedView typed;
  WrittenArray written;
  std::optional<Tensor> tensor{};
};

/// Writes each buffer as it was after the last launch that has it, or with `options.before`, as it
/// was before the first such launch.
std::vector<ExportedArray> export_arrays(const Snapshot& snapshot,
                                         const ArrayExportOptions& options, OutputFolder& folder);

}  // namespace ptxstep
