#pragma once

#include <string>
#include <vector>

#include "snapshot/format/file_part.hpp"
#include "snapshot/format/format.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

/// A record as one line of the journal, with its checksum and newline. "type" is its first key.
std::string journal_line(const Json& record);

/// Where a record lies in the journal.
struct JournalEntry {
  std::string type;
  std::uint64_t line = 0;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

/// Finds every record and verifies its checksum, without parsing it. An unfinished snapshot may end
/// in part of a line, which is left out.
std::vector<JournalEntry> scan_journal(const FilePart& journal, bool finished);

Json read_record(const FilePart& journal, const JournalEntry& entry);

/// Refuses nesting deep enough to overflow the stack.
Json parse_shallow_json(std::string_view text);

/// Runs `read`, and reports whatever it finds wrong with the data as corruption at `place`.
template <typename Read>
auto blaming_the_snapshot(const std::string& place, const Read& read) {
  try {
    return read();
  } catch (const CorruptSnapshotError&) {
    throw;
  } catch (const InputError& error) {
    throw CorruptSnapshotError(place, error.what());
  } catch (const Json::exception& error) {
    const std::string_view text = error.what();
    throw CorruptSnapshotError(place, text.substr(text.find("] ") + 2, 200));
  }
}

}  // namespace ptxstep
