#include "capture/snapshot/manifest.hpp"

#include "capture/snapshot/format.hpp"
#include "capture/snapshot/journal.hpp"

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

void require_snapshot_folder(const fs::path& folder) {
  std::error_code error;
  const fs::file_type type = fs::status(folder, error).type();
  if (type == fs::file_type::not_found) {
    throw InputError("{}: the snapshot is missing: there is no such folder", folder.string());
  }
  if (type != fs::file_type::directory && !error) {
    throw InputError("{}: this is a file, and a snapshot is a folder", folder.string());
  }
  const auto holds = [&](const char* name) {
    return fs::exists(fs::symlink_status(folder / name, error));
  };
  if (!holds(manifest_file_name) && !holds(journal_file_name)) {
    const bool denied = error == std::errc::permission_denied;
    throw InputError("{}: {}", folder.string(),
                     denied ? "cannot read it: a snapshot is created readable by its owner alone"
                            : "this folder is not a snapshot: it has no snapshot.json");
  }
}

}  // namespace

std::optional<SnapshotFileSizes> read_manifest(const fs::path& folder) {
  require_snapshot_folder(folder);
  const File file = open_snapshot_file(folder, manifest_file_name);
  std::uint64_t version = 0;
  std::uint64_t oldest_reader = 0;
  const auto sizes =
      blaming_the_snapshot(file.path().string(), [&]() -> std::optional<SnapshotFileSizes> {
        if (file.size() > mib) {
          throw InputError("it is far too large");
        }
        const Json manifest = parse_shallow_json(file.text_from(0));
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
        folder.string(), version, oldest_reader, PTXSTEP_VERSION, snapshot_format_version);
  }
  return sizes;
}

void write_unfinished_manifest(const fs::path& folder) { write_manifest(folder, false); }

void mark_snapshot_finished(const fs::path& folder) { write_manifest(folder, true); }

}  // namespace ptxstep
