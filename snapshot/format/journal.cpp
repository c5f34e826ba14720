#include "snapshot/format/journal.hpp"

#include "base/digest.hpp"
#include "base/escape.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

constexpr std::string_view record_start = R"({"type":")";

/// Returns the text after a record's last value, which holds the checksum of `body`.
std::string record_ending(std::string_view body) {
  return fmt::format(R"(,"check":"{}"}})", to_string(digest_of(bytes_of(body))));
}

std::string journal_place(const FilePart& journal, std::uint64_t line) {
  return fmt::format("{}:{}", journal.path().string(), line);
}

bool matches_its_checksum(std::string_view line) {
  static const std::size_t ending_size = record_ending("").size();
  return line.size() > ending_size + record_start.size() && line.starts_with(record_start) &&
         line.ends_with(record_ending(line.substr(0, line.size() - ending_size)));
}

std::string verified_record_type(std::string_view line, const FilePart& journal,
                                 std::uint64_t number) {
  if (!matches_its_checksum(line)) {
    throw CorruptSnapshotError(journal_place(journal, number),
                               "this record does not match its checksum");
  }
  line.remove_prefix(record_start.size());
  return std::string(line.substr(0, line.find('"')));
}

/// Escapes line breaks in all strings but "printed", the kernel's output. Names and messages reach
/// reports by too many routes to escape them on each.
void keep_strings_on_one_line(Json& value) {
  if (value.is_string()) {
    value = escape_line_breaks(value.get_ref<const std::string&>());
  } else if (value.is_structured()) {
    for (auto member = value.begin(); member != value.end(); ++member) {
      if (!value.is_object() || member.key() != "printed") {
        keep_strings_on_one_line(*member);
      }
    }
  }
}

}  // namespace

std::string journal_line(const Json& record) {
  std::string body = dump_json(record);
  body.pop_back();
  if (body.size() > largest_record) {
    throw UnsupportedError("a launch is too large to record: its description exceeds {} bytes",
                           largest_record);
  }
  return body + record_ending(body) + "\n";
}

std::vector<JournalEntry> scan_journal(const FilePart& journal, bool finished) {
  std::vector<JournalEntry> entries;
  const std::uint64_t size = journal.size();
  std::string pending;
  for (std::uint64_t offset = 0; offset + pending.size() < size;) {
    const std::size_t held = pending.size();
    pending.resize(held + std::min(4 * mib, size - offset - held));
    journal.read_at(offset + held, std::as_writable_bytes(std::span(pending)).subspan(held));
    std::string_view rest = pending;
    for (std::size_t end = rest.find('\n', held); end != std::string_view::npos;
         end = rest.find('\n')) {
      const std::uint64_t line = entries.size() + 1;
      entries.push_back(
          {verified_record_type(rest.substr(0, end), journal, line), line, offset, end});
      offset += end + 1;
      rest.remove_prefix(end + 1);
    }
    pending.erase(0, pending.size() - rest.size());
    if (pending.size() > largest_record + kib) {
      throw CorruptSnapshotError(journal_place(journal, entries.size() + 1),
                                 "this record is too long");
    }
  }
  // A killed writer may leave a partial record, but never a whole one followed by a wrong byte.
  if (!pending.empty() &&
      (finished || matches_its_checksum(std::string_view(pending).substr(0, pending.size() - 1)))) {
    throw CorruptSnapshotError(journal_place(journal, entries.size() + 1),
                               "this record has no end");
  }
  return entries;
}

Json read_record(const FilePart& journal, const JournalEntry& entry) {
  const Bytes line = journal.read(entry.offset, entry.length);
  Json record = parse_shallow_json(text_of(line));
  if (contains(text_of(line), "\\")) {
    keep_strings_on_one_line(record);
  }
  return record;
}

Json parse_shallow_json(std::string_view text) {
  constexpr int deepest = 32;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > deepest) {
      throw InputError("it is nested more than {} deep", deepest);
    }
  }
  return Json::parse(text);
}

}  // namespace ptxstep
