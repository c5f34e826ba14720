#include <iostream>
#include <set>

#include "base/text.hpp"
#include "cli/common/command.hpp"
#include "cli/common/shared_options.hpp"
#include "investigate/export/arrays.hpp"
#include "investigate/export/reproducer.hpp"
#include "replay/diff/diff.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

struct ExportResult {
  std::string text;
  Json keys;
  std::vector<std::string> notes;
};

std::vector<std::string> exported_array_row(const ExportedArray& array) {
  std::vector<std::string> extents;
  extents.reserve(array.written.shape.size());
  for (const std::uint64_t extent : array.written.shape) {
    extents.push_back(std::to_string(extent));
  }
  const std::string form = fmt::format("{}[{}]", to_string(array.written.type), join(extents, "x"));
  return {array.file, form,
          fmt::format("{} launch {}", array.before ? "before" : "after", array.launch),
          array.tensor ? "in " + array.buffer : "read as " + describe(array.typed)};
}

ExportResult export_for_numpy(const Snapshot& snapshot, LaunchRange launches,
                              const Arguments& arguments, OutputFolder& folder) {
  const ArrayExportOptions options{
      .names = {arguments.operands().begin() + 1, arguments.operands().end()},
      .launches = launches,
      .before = arguments.has("before"),
      .keep_bits = arguments.has("bits"),
      .views = read_view_choices(arguments)};
  ExportResult result{.keys = {{"arrays", Json::array()}}};
  std::vector<std::vector<std::string>> rows;
  std::set<std::size_t> without_outputs;
  std::vector<std::string> with_stand_ins;
  for (const ExportedArray& array : export_arrays(snapshot, options, folder)) {
    rows.push_back(exported_array_row(array));
    result.keys["arrays"].push_back({{"file", array.file},
                                     {"buffer", array.buffer},
                                     {"launch", array.launch},
                                     {"before", array.before},
                                     {"type", to_string(array.written.type)},
                                     {"shape", array.written.shape},
                                     {"view", to_string(array.typed.view)},
                                     {"type_from", to_string(array.typed.origin)}});
    if (const std::optional<Tensor>& tensor = array.tensor) {
      result.keys["arrays"].back()["tensor"] =
          TensorElement{tensor->name, tensor->type, tensor->shape};
    }
    if (array.has_stand_ins) {
      with_stand_ins.push_back(array.file);
    }
    if (array.before && !options.before && without_outputs.insert(array.launch).second) {
      result.notes.push_back(fmt::format(
          "launch {} left no outputs, so its buffers are as they were before it", array.launch));
    }
  }
  if (!with_stand_ins.empty()) {
    result.notes.push_back(
        "the snapshot was shrunk, so stand-ins replace some of the program's values in " +
        join_at_most(with_stand_ins, ", ", 5));
  }
  if (!snapshot.is_finished()) {
    result.notes.push_back(snapshot.unfinished_message());
  }
  constexpr std::size_t max_rows = 40;
  const std::size_t count = rows.size();
  rows.resize(std::min(count, max_rows));
  result.text = fmt::format("wrote {} to {}\n{}", counted(count, "array"), *arguments.text("npy"),
                            format_table(rows));
  if (count > max_rows) {
    result.text += fmt::format("  and {} more, which --json lists\n", count - max_rows);
  }
  return result;
}

ExportResult export_for_cuda(const Snapshot& snapshot, LaunchRange launches,
                             const Arguments& arguments, OutputFolder& folder) {
  if (arguments.operands().size() > 1 || arguments.has("before") || arguments.has("bits") ||
      arguments.has("as")) {
    throw InputError("buffers' names, --before, --as and --bits go with --npy, not with --cuda");
  }
  const ReproducerSummary summary = export_reproducer(snapshot, launches, folder);
  const std::string place = *arguments.text("cuda");
  const std::string next = fmt::format("cd {} && make && ./reproduce", shell_quoted(place));
  return {.text = fmt::format("wrote a reproducer of {} to {}, with {} of memory\nnext: {}\n",
                              counted(summary.launches, "launch", "launches"), place,
                              format_size(summary.memory_bytes), next),
          .keys = {{"launch_count", summary.launches},
                   {"memory_bytes", summary.memory_bytes},
                   {"next", next}},
          .notes = summary.notes};
}

int execute_export(const Arguments& arguments) {
  const bool is_npy = arguments.has("npy");
  if (is_npy == arguments.has("cuda")) {
    throw InputError("export needs one of --npy DIR, for arrays, and --cuda DIR, for a reproducer");
  }
  const Snapshot snapshot(arguments.operands().front());
  const LaunchRange launches = checked_range(snapshot, read_launch_range(arguments));
  if (snapshot.size() == 0) {
    throw InputError("{}: it holds no launches", snapshot.name());
  }
  const std::string place = *arguments.text(is_npy ? "npy" : "cuda");
  OutputFolder folder(place, arguments.has("force"));
  const ExportResult result =
      (is_npy ? export_for_numpy : export_for_cuda)(snapshot, launches, arguments, folder);
  folder.finish();

  if (arguments.has("json")) {
    Json object{{"status", "ok"}, {"findings", Json::array()}, {"folder", place}};
    object.update(result.keys);
    object["notes"] = result.notes;
    std::cout << dump_json(object, 2) << '\n';
    return 0;
  }
  std::cout << printable(result.text) << std::flush;
  if (!result.notes.empty()) {
    std::cerr << "ptxstep: warning: "
              << printable(join_at_most(result.notes, "\nptxstep: warning: ", 5)) << '\n';
  }
  return 0;
}

}  // namespace

CliCommand export_command_line() {
  return {
      .name = "export",
      .summary = "write buffers for NumPy, or a reproducer that needs only the CUDA toolkit",
      .operands = "SNAP [BUFFER...]",
      .min_operands = 1,
      .max_operands = SIZE_MAX,
      .options = {{"npy", "DIR", "write each tensor or buffer, or those named, as DIR/NAME.npy"},
                  {"cuda", "DIR", "write a program that runs the launches and checks them"},
                  {"launch", "N[-M]", "only these launches"},
                  {"before", "", "buffers as they were before the launches, not after"},
                  {"as", "[BUFFER=]VIEW", "how to read a buffer, as x=f32[4x3]; may be repeated"},
                  {"bits", "", "write bf16 and fp8 as unsigned integers, not widened to f32"},
                  {"force", "", "replace files that are already there"},
                  {"json", "", "print the result as one JSON object"}},
      .example = "ptxstep export crash.snap --cuda reproducer",
      .run = execute_export};
}

}  // namespace ptxstep
