#include <iostream>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "cli/common/command.hpp"
#include "snapshot/format/packing.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

int execute_pack(const Arguments& arguments) {
  const Snapshot snapshot(arguments.operands().front());
  if (!arguments.has("output") && fs::is_regular_file(snapshot.folder())) {
    throw InputError("{}: it is packed already; -o FILE writes it anew",
                     snapshot.folder().string());
  }
  const std::string file =
      arguments.text("output").value_or(default_packed_path(snapshot.folder()));
  const std::uint64_t size = pack_snapshot(snapshot, file, arguments.has("force"));
  if (!snapshot.is_finished()) {
    std::cerr << "ptxstep: warning: " << printable(snapshot.unfinished_message()) << '\n';
  }
  if (arguments.has("json")) {
    const Json result{{"status", "ok"},
                      {"findings", Json::array()},
                      {"snapshot", file},
                      {"bytes", size},
                      {"finished", snapshot.is_finished()}};
    std::cout << dump_json(result, 2) << '\n';
  } else {
    std::cout << printable(fmt::format(
        "packed {} into {} ({})\nit holds the program's code and GPU memory: share it as you "
        "would those\n",
        counted(snapshot.size(), "launch", "launches"), escape_line_breaks(file),
        format_size(size)));
  }
  return 0;
}

}  // namespace

CliCommand pack_command_line() {
  return {.name = "pack",
          .summary = "make a snapshot into one ZIP file, which every command opens",
          .operands = "SNAP",
          .min_operands = 1,
          .max_operands = 1,
          .options = {{"o,output", "FILE", "the file to write (default: SNAP.zip)"},
                      {"force", "", "replace a packed snapshot that is already there"},
                      {"json", "", "print the result as one JSON object"}},
          .example = "ptxstep pack crash.snap -o report.zip",
          .run = execute_pack};
}

}  // namespace ptxstep
