#include "snapshot/format/manifest.hpp"

#include "snapshot/format/format.hpp"
#include "snapshot/format/journal.hpp"

namespace ptxstep {
namespace {

constexpr std::string_view format_name = "ptxstep-snapshot";

void write_manifest(const fs::path& folder, bool finished) {
  Json manifest{{"format", format_name},
                {"version", snapshot_format_version},
                {"min_reader_version", snapshot_oldest_reader},
                {"finished", finished}};
  if (finished) {
    for (const char* name : {journal_file_name, pack_file_name, index_file_name}) {
      manifest["sizes"][name] = open_snapshot_file(folder, name).size();
    }
  }
  write_file(folder / manifest_file_name, dump_json(manifest, 2) + "\n", 0600);
}

}  // namespace

std::optional<SnapshotFileSizes> read_manifest(const SnapshotFiles& files) {
  const FilePart file = files.open(manifest_file_name);
  std::uint64_t version = 0;
  std::uint64_t oldest_reader = 0;
  const auto sizes =
      blaming_the_snapshot(file.path().string(), [&]() -> std::optional<SnapshotFileSizes> {
        if (file.size() > mib) {
          throw InputError("it is far too large");
        }
        const Json manifest = parse_shallow_json(text_of(file.read(0, file.size())));
        if (manifest.at("format") != format_name) {
          throw InputError(R"(its "format" is not "{}")", format_name);
        }
        version = unsigned_from(manifest.at("version"));
        oldest_reader = unsigned_from(manifest.at("min_reader_version"));
        if (oldest_reader > snapshot_format_version) {
          return std::nullopt;
        }
        if (oldest_reader == 0 || version < oldest_reader) {
          throw InputError("its format version is {}, and its oldest reader {}", version,
                           oldest_reader);
        }
        if (!manifest.at("finished").get<bool>()) {
          return std::nullopt;
        }
        const Json& listed = manifest.at("sizes");
        return SnapshotFileSizes{unsigned_from(listed.at(journal_file_name)),
                                 unsigned_from(listed.at(pack_file_name)),
                                 unsigned_from(listed.at(index_file_name))};
      });
  if (oldest_reader > snapshot_format_version) {
    throw InputError(
        "{}: the snapshot is too new: it has format version {} and needs a reader of version {}, "
        "but "
        "ptxstep {} reads up to version {}; upgrade ptxstep",
        files.path().string(), version, oldest_reader, PTXSTEP_VERSION, snapshot_format_version);
  }
  return sizes;
}

void write_unfinished_manifest(const fs::path& folder) { write_manifest(folder, false); }

void mark_snapshot_finished(const fs::path& folder) { write_manifest(folder, true); }

}  // namespace ptxstep
