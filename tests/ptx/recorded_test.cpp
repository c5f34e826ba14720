// Runs every form that was recorded on a GPU. docs/instructions.md says how that is done.

#include <map>

#include "tests/ptx/launching.hpp"
#include "tests/ptx/recorded_forms.hpp"

namespace ptxstep::test {
namespace {

using Words = std::vector<std::uint64_t>;

constexpr std::size_t words_in_row = 4;
constexpr std::size_t digest_parts = 32;

std::uint64_t hexadecimal(std::string_view digits) {
  return parse_unsigned("0x" + std::string(digits)).value();
}

std::string row_text(const Words& words, std::size_t row) {
  const std::uint64_t* at = &words[row * words_in_row];
  return fmt::format("{:x} {:x} {:x} {:x}", at[0], at[1], at[2], at[3]);
}

/// As in record.py.
std::string digest_of_results(const Words& words) {
  constexpr std::string_view digits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+-";
  constexpr std::uint64_t factor = 0x9E3779B97F4A7C15;
  const std::uint64_t* word = words.data();
  const std::size_t length = words.size() / digest_parts;
  std::string digest;
  std::uint64_t total = 0;
  for (std::size_t part = 0; part < digest_parts; ++part) {
    std::uint64_t sum = 0;
    for (std::size_t i = part * length; i < (part + 1) * length; ++i) {
      std::uint64_t mixed = word[i] + i * factor;
      mixed = (mixed ^ mixed >> 32) * factor;
      sum += (mixed ^ mixed >> 32) * factor;
    }
    digest += digits[sum >> 58];
    total += sum;
  }
  for (unsigned i = 0; i < 6; ++i) {
    digest += digits[(total >> (28 + 6 * i)) % 64];
  }
  return digest;
}

class Recording {
 public:
  /// PTXSTEP_RECORDING names another than the committed one.
  Recording()
      : folder_(environment_variable("PTXSTEP_RECORDING").value_or(committed_recording())),
        full_(fs::exists(folder_ / "full.bin") ? read_file(folder_ / "full.bin") : "") {
    const std::string text = read_file(source_path("tests/ptx/recorded/kernel.ptx"));
    for (const std::string_view line : split(text, '\n')) {
      const std::size_t comment = std::min(line.find("// "), line.size());
      template_.emplace_back(line.substr(0, comment),
                             line.substr(std::min(comment + 3, line.size())));
    }
  }

  /// Checks every form whose number leaves that remainder.
  void check(std::size_t remainder, std::size_t divisor) {
    const std::vector<RecordedForm> forms = read_forms(folder_);
    REQUIRE(forms.size() > 4000);
    std::size_t full_offset = 0;
    for (std::size_t i = 0; i < forms.size(); ++i) {
      const Words& operands = table(forms[i].table);
      if (i % divisor == remainder) {
        std::string difference;
        try {
          difference = first_difference(forms[i], operands, run(forms[i], operands), full_offset);
        } catch (const std::exception& error) {
          difference = error.what();
        }
        CHECK_MESSAGE(difference.empty(), forms[i].text, ": ", difference);
      }
      full_offset += operands.size() * sizeof(std::uint64_t);
    }
  }

 private:
  const Words& table(const std::string& name) {
    Words& words = tables_[name];
    if (words.empty()) {
      const std::string text = read_file(folder_ / "operands" / (name + ".txt"));
      for (const std::string_view line : split(trim(text), '\n')) {
        for (const std::string_view word : split(line, ' ')) {
          words.push_back(hexadecimal(word));
        }
        words.resize(align_up(words.size(), words_in_row));
      }
    }
    return words;
  }

  Words run(const RecordedForm& form, const Words& operands) {
    std::string text(ptx_header);
    for (const auto& [code, needed] : template_) {
      text += contains(form.text, needed) ? code : "";
    }
    text.replace(text.find("NAME"), 4, "k").replace(text.find("FORM"), 4, form.text);

    const std::size_t size = operands.size() * sizeof(std::uint64_t);
    const std::array pointers{first_buffer, first_buffer + gib};
    ptx::GlobalMemory memory(
        {{"operands", pointers[0], Blob(size), ""}, {"results", pointers[1], Blob(size), ""}});
    const auto bytes = [&](std::size_t i) {
      return memory.find(pointers[i].value)->bytes(0, size, i == 0);
    };
    std::memcpy(bytes(0).data(), operands.data(), size);
    const ptx::LaunchInput launch{
        .grid = {static_cast<std::uint32_t>(operands.size() / words_in_row / 128)},
        .block = {128},
        .parameters = std::as_bytes(std::span(pointers))};
    const ptx::RunResult result = ptx::run(program_of(text), launch, memory, {.threads = 1});
    if (result.fault) {
      throw InternalError("{}", result.fault->message);
    }
    // The counters are zero, unless a profiler is at work.
    CHECK(result.approximate_instructions.empty() != contains(form.text, "%pm"));
    Words results(operands.size());
    std::memcpy(results.data(), bytes(1).data(), size);
    return results;
  }

  std::string first_difference(const RecordedForm& form, const Words& operands, const Words& ours,
                               std::size_t full_offset) const {
    const std::size_t rows = operands.size() / words_in_row;
    const auto describe = [&](std::size_t row, const std::string& theirs) {
      return fmt::format("operands {} give {}, but on the GPU {}", row_text(operands, row),
                         row_text(ours, row), theirs);
    };
    if (form.is_approximate()) {
      const auto values = split(form.summary, ',');
      for (std::size_t row = 0; row < rows; ++row) {
        if (ours[row * words_in_row] != hexadecimal(values.at(row))) {
          return describe(row, std::string(values[row]));
        }
      }
      return {};
    }
    const std::string digest = digest_of_results(ours);
    if (digest == form.summary) {
      return {};
    }
    if (!full_.empty()) {
      Words theirs(ours.size());
      std::memcpy(theirs.data(), full_.data() + full_offset, ours.size() * sizeof(std::uint64_t));
      const auto row =
          static_cast<std::size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin()) /
          words_in_row;
      return describe(std::min(row, rows - 1), row_text(theirs, std::min(row, rows - 1)));
    }
    const auto part =
        static_cast<std::size_t>(std::ranges::mismatch(digest, form.summary).in1 - digest.begin());
    std::string text = "the GPU differs in at least one of these rows of operands and results:";
    const std::size_t length = rows / digest_parts;
    for (std::size_t row = part * length; row < std::min((part + 1) * length, rows); ++row) {
      text += fmt::format("\n  {} -> {}", row_text(operands, row), row_text(ours, row));
    }
    return text;
  }

  fs::path folder_;
  std::string full_;
  std::vector<std::pair<std::string, std::string>> template_;  // Code, and the text that needs it.
  std::map<std::string, Words> tables_;
};

}  // namespace

// Two cases, so that they can run side by side.
TEST_CASE("the even recorded forms give what the GPU gave") { Recording().check(0, 2); }
TEST_CASE("the odd recorded forms give what the GPU gave") { Recording().check(1, 2); }

}  // namespace ptxstep::test
