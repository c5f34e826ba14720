// Runs the cases in instructions/ and kernels/. README.md beside them gives their formats.

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

std::vector<fs::path> case_files(const std::string& folder) {
  std::vector<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(source_path("tests/ptx/" + folder))) {
    paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  REQUIRE(!paths.empty());
  return paths;
}

std::vector<std::string_view> words_of(std::string_view text) {
  auto words = split(trim(text), ' ');
  std::erase(words, "");
  return words;
}

std::uint64_t number_of(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  const std::uint64_t magnitude = parse_unsigned(text.substr(is_negative ? 1 : 0)).value();
  return is_negative ? 0 - magnitude : magnitude;
}

/// Checks one register after `code`, in a whole warp and with the odd lanes branching around it.
void check_register(const std::string& code, const std::string& name, std::uint64_t expected) {
  const std::map<char, std::pair<std::string, std::uint64_t>> readers{
      {'p', {"selp.u64 l9, 1, 0, ", 1}},
      {'h', {"cvt.u64.u16 l9, ", UINT16_MAX}},
      {'r', {"cvt.u64.u32 l9, ", UINT32_MAX}},
      {'l', {"mov.b64 l9, ", UINT64_MAX}}};
  const auto& [reader, mask] = readers.at(name[0]);
  const ptx::Program program = program_of(kernel_around(
      "and.b32 r9, t, 33; setp.eq.u32 p9, r9, 33; @p9 bra done;\n" + code + ";\ndone: " + reader +
      name + "; mad.wide.u32 l8, t, 8, out; st.global.u64 [l8], l9;"));
  const auto outcome = run_on_buffers(program, {.block = {64}}, {Blob(512)});
  const auto values = values_in<std::uint64_t>(outcome.buffers[0]);
  std::vector<std::uint64_t> wanted(64);
  for (std::size_t thread = 0; thread < wanted.size(); ++thread) {
    wanted[thread] = (thread & 33U) == 33 ? 0 : expected & mask;
  }
  CHECK_MESSAGE(values == wanted, fmt::format("{} is {:#x}", name, values[0]));
}

void check_instruction_line(std::string_view line) {
  const std::size_t arrow = line.find("=>");
  REQUIRE(arrow != std::string_view::npos);
  const std::string code(trim(line.substr(0, arrow)));
  const std::string_view answer = trim(line.substr(arrow + 2));
  const auto lower = [&] { program_of(kernel_around(code + ";")); };
  const std::string_view message = answer.substr(answer.find(' ') + 1);
  if (answer.starts_with("unsupported: ")) {
    CHECK_CONTAINS(error_of<UnsupportedError>(lower), message);
  } else if (answer.starts_with("invalid: ")) {
    CHECK_CONTAINS(error_of<InputError>(lower), message);
  } else {
    for (const std::string_view word : words_of(answer)) {
      const auto sides = split(word, '=');
      check_register(code, std::string(sides.at(0)), number_of(sides.at(1)));
    }
  }
}

class KernelCase {
 public:
  explicit KernelCase(const std::string& text) {
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("//! ")) {
        const std::size_t colon = line.find(':');
        std::string& value = settings_[std::string(line.substr(4, colon - 4))];
        value += (value.empty() ? "" : "\n") + std::string(trim(line.substr(colon + 1)));
      }
    }
    constexpr std::string_view marker = "// The kernel.\n";
    const std::size_t start = contains(text, marker) ? text.find(marker) : 0;
    module_ = kernel_around(text.substr(start), text.substr(0, start));
  }

  void check(unsigned threads) {
    const std::vector<std::uint32_t> expected = take_words();
    ptx::LaunchInput launch{.grid = take_extent("grid"),
                            .block = take_extent("block"),
                            .shared_bytes = take_number("shared", 0)};
    if (settings_.contains("cluster")) {
      launch.cluster = take_extent("cluster");
    }
    const Blob buffer(expected.empty() ? 256 : 4 * expected.size());
    const double timeout = take_number("timeout ms", 60000) / 1000.0;
    const auto outcome = run_on_buffers(program_of(module_), launch, {buffer}, {threads, timeout});
    if (!expected.empty()) {
      CHECK(listed(values_in<std::uint32_t>(outcome.buffers[0])) == listed(expected));
    }
    CHECK(std::string(trim(outcome.printed)) == take("printed"));
    CHECK(join(outcome.approximate_instructions, " ") == take("approximate"));
    CHECK(outcome.used_atomics == (take("ordered atomics") == "yes"));
    check_fault(outcome.fault);
    CHECK_MESSAGE(settings_.empty(), "a setting is unknown or was not needed");
  }

 private:
  static std::string listed(const std::vector<std::uint32_t>& values) {
    std::string text;
    for (const std::uint32_t value : values) {
      text += fmt::format("{:#x} ", value);
    }
    return text;
  }

  std::string take(const std::string& key) {
    auto entry = settings_.extract(key);
    return entry ? entry.mapped() : "";
  }

  std::uint32_t take_number(const std::string& key, std::uint32_t otherwise) {
    return static_cast<std::uint32_t>(parse_unsigned(take(key)).value_or(otherwise));
  }

  Dim3 take_extent(const std::string& key) {
    const std::string text = take(key) + " 1 1 1";
    const auto size = [&](std::size_t i) {
      return static_cast<std::uint32_t>(number_of(words_of(text)[i]));
    };
    return {size(0), size(1), size(2)};
  }

  std::vector<std::uint32_t> take_words() {
    std::string text = take("out");
    std::ranges::replace(text, '\n', ' ');
    std::vector<std::uint32_t> values;
    for (const std::string_view word : words_of(text)) {
      const auto parts = split(word, '*');
      values.insert(values.end(), parts.size() == 2 ? number_of(parts[1]) : 1,
                    static_cast<std::uint32_t>(number_of(parts[0])));
    }
    return values;
  }

  void check_fault(const std::optional<Finding>& fault) {
    if (!fault) {
      CHECK(take("fault") == std::string());
      return;
    }
    CHECK(fmt::format("{} in block {} thread {}", to_string(fault->kind), to_string(*fault->block),
                      to_string(*fault->thread)) == take("fault"));
    CHECK_CONTAINS(fault->message, take("message"));
    CHECK((fault->line ? fmt::format("{}:{}", fault->file, *fault->line) : "") == take("source"));
    if (contains(module_, "// Here.")) {
      CHECK_CONTAINS(split(module_, '\n').at(*fault->ptx_line - 1), "// Here.");
    }
  }

  std::map<std::string, std::string> settings_;
  std::string module_;
};

}  // namespace

TEST_CASE("each instruction gives what the ISA defines") {
  for (const fs::path& path : case_files("instructions")) {
    const std::string text = read_file(path);
    for (const std::string_view line : split(text, '\n')) {
      if (!trim(line).empty() && !line.starts_with("//")) {
        INFO(path.filename().string(), ": ", line);
        CHECK_NOTHROW(check_instruction_line(line));
      }
    }
  }
}

TEST_CASE("each small kernel gives its answer, on one thread and on several") {
  for (const fs::path& path : case_files("kernels")) {
    for (const unsigned threads : {1U, 4U}) {
      INFO(path.filename().string(), " on ", threads, " threads");
      CHECK_NOTHROW(KernelCase(read_file(path)).check(threads));
    }
  }
}

}  // namespace ptxstep::test
