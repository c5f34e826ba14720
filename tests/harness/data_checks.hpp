#pragma once

#include <string>
#include <vector>

#include "base/blob.hpp"
#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep::test {

template <typename T>
Blob blob_holding(const std::vector<T>& values) {
  return Blob::from_bytes(std::as_bytes(std::span(values)));
}

/// The elements, separated by spaces.
inline std::string elements_text(ElementType type, const Blob& contents) {
  const Bytes bytes = contents.read_all();
  std::vector<std::string> texts;
  for (std::size_t offset = 0; offset < bytes.size(); offset += size_of(type)) {
    texts.push_back(format_element(type, ByteSpan(bytes).subspan(offset)));
  }
  return join(texts, " ");
}

/// An input, and a part of what should come of it.
struct TextCase {
  std::string input;
  std::string expected;
};
using TextCases = std::vector<TextCase>;

/// Checks that `read(input)` refuses each input, with the expected text in its message.
template <typename Read>
void check_refusals(const Read& read, const TextCases& cases) {
  for (const TextCase& one : cases) {
    INFO(one.input.substr(0, 200));
    CHECK_CONTAINS(error_of([&] { read(one.input); }), one.expected);
  }
}

/// Checks that `read(input)` gives exactly the expected text.
template <typename Read>
void check_readings(const Read& read, const TextCases& cases) {
  for (const TextCase& one : cases) {
    INFO(one.input);
    CHECK(read(one.input) == one.expected);
  }
}

}  // namespace ptxstep::test
