#include "investigate/step/source/source_diff.hpp"

#include <algorithm>
#include <array>
#include <random>

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "investigate/step/source/dependence.hpp"
#include "investigate/step/source/equivalence.hpp"
#include "investigate/step/source/subsequence.hpp"

namespace ptxstep::test {
namespace {

using EditedLines = std::vector<std::uint32_t>;

/// The lines of the changes that are not harmless: in `a`, or in `b` for an added one.
EditedLines substantive_lines(const std::string& name, const std::string& a, const std::string& b) {
  const SourceFile first{.name = name, .text = a};
  const SourceFile second{.name = name, .text = b};
  const SourceDiff diff({&first, 1}, {&second, 1}, "k");
  EditedLines lines;
  for (const std::size_t i : substantive_changes(diff)) {
    const SourceChange& change = diff.changes()[i];
    lines.push_back((change.a ? diff.a()[*change.a] : diff.b()[*change.b]).tokens[0].line);
  }
  std::ranges::sort(lines);
  return lines;
}

constexpr const char* triton_kernel = R"(def k(out, x, n):
    """A docstring."""
    total = 0.0
    limit = n - 1
    for i in range(0, n):
        value = tl.load(x + i, mask=i < limit)
        total += 2 * value
    tl.store(out, total)
)";

std::string triton_kernel_with(const std::string& old, const std::string& renewed) {
  std::string text = triton_kernel;
  return text.replace(text.find(old), old.size(), renewed);
}

TEST_CASE("harmless edits to Python are no change") {
  CHECK(substantive_lines("k.py", triton_kernel, R"(def k(result, x, n):  # A remark.
    limit = -1 + n
    acc = 0.0
    for j in range(0, n):
        place = j + x
        loaded = tl.load(place,
                         mask=limit > j)
        acc = acc + (loaded + loaded)
    tl.store(result, acc)
)")
            .empty());
}

TEST_CASE("an edit to Python is a change on its line") {
  const auto lines_after = [](const std::string& old, const std::string& renewed) {
    return substantive_lines("k.py", triton_kernel, triton_kernel_with(old, renewed));
  };
  CHECK(lines_after("n - 1", "1 - n") == EditedLines{4});
  CHECK(lines_after("i < limit", "i <= limit") == EditedLines{6});
  CHECK(lines_after("2 * value", "2 * total") == EditedLines{7});
  CHECK(lines_after("        total +=", "    total +=") == EditedLines{7});
  CHECK(lines_after("        total += 2 * value\n", "") == EditedLines{7});
}

TEST_CASE("another function or member is no rename") {
  const std::string before = "void k(float* y) {\nint i = threadIdx.x;\ny[i] = fmaxf(y[i], 0);\n}";
  CHECK(substantive_lines("k.cu", before,
                          "void k(float* y) {\nint j = threadIdx.z;\ny[j] = fminf(y[j], 0);\n}") ==
        EditedLines{2, 3});
}

TEST_CASE("a lambda's statements are compared one by one") {
  CHECK(substantive_lines("k.cu", "f(n, [&](int i) {\na = i * n;\nb = i - 1;\n});",
                          "f(n, [&](int i) {\na = n * i;\nb = i - 2;\n});") == EditedLines{3});
}

TEST_CASE("a move is a change only past a statement that it depends on") {
  const std::string before = "void k() {\na = 1;\nb = 2;\nc = b;\n}";
  CHECK(substantive_lines("k.cu", before, "void k() {\nb = 2;\nc = b;\na = 1;\n}").empty());
  CHECK(substantive_lines("k.cu", before, "void k() {\na = 1;\nc = b;\nb = 2;\n}").size() == 1);
}

TEST_CASE("undoing a change leaves the statement in its place") {
  const SourceFile a{.name = "k.cu", .text = "x = p * q;\ny = x + 1;"};
  const SourceFile b{.name = "k.cu", .text = "f();\ng();\nx = q * p;\ny = x + 2;"};
  const SourceDiff diff({&a, 1}, {&b, 1}, "k");
  REQUIRE(diff.changes().size() == 4);
  CHECK(without(diff.text_without(0, {3}), " ") == "f();\ng();\nx=q*p;\ny=x+1;\n");
}

TEST_CASE("a slice holds what a statement reads, and the loop around it") {
  const SourceFile file{.name = "k.py", .text = triton_kernel};
  CHECK(statements_behind(split_statements({&file, 1}), {4}) == std::set<std::size_t>{0, 2, 3, 4});
}

TEST_CASE("the common subsequence is a longest one") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::array<std::vector<std::string>, 2> words;
    for (std::vector<std::string>& each : words) {
      each.resize(random() % 9);
      std::ranges::generate(each, [&] { return std::to_string(random() % 3); });
    }
    const auto& [a, b] = words;
    std::vector longest(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
    for (std::size_t i = 0; i < a.size(); ++i) {
      for (std::size_t j = 0; j < b.size(); ++j) {
        longest[i + 1][j + 1] = std::max(
            {longest[i][j] + (a[i] == b[j] ? 1 : 0), longest[i][j + 1], longest[i + 1][j]});
      }
    }
    const IndexPairs pairs = common_subsequence(a, b);
    CHECK(pairs.size() == longest.back().back());
    CHECK(std::ranges::all_of(
        pairs, [&](auto pair) { return words[0].at(pair.first) == words[1].at(pair.second); }));
  }
}

TEST_CASE("any text can be compared") {
  std::mt19937 random(2);
  const std::vector<std::string> pieces{"{", "}",  "(",  ")",  "[",  "]",  ";", "\n",
                                        " ", "#",  "a",  "b",  "=",  "-",  "1", ",",
                                        "'", "\"", "if", "/*", "\\", "R\""};
  for (int trial = 0; trial < 400; ++trial) {
    std::array<std::string, 2> texts;
    for (std::size_t i = 0; i < 40; ++i) {
      texts.at(i % 2) += pieces[random() % pieces.size()];
    }
    const std::string name = trial % 2 == 0 ? "k.cu" : "k.py";
    CHECK_NOTHROW(substantive_lines(name, texts[0], texts[1]));
    CHECK(substantive_lines(name, texts[0], texts[0]).empty());
  }
}

}  // namespace
}  // namespace ptxstep::test
