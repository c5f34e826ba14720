#include "base/text.hpp"

#include "tests/support/checks.hpp"

namespace ptxstep {

TEST_CASE("a misspelt word gets the nearest candidate and a strange one gets none") {
  CHECK(did_you_mean("gird", {"block", "grid"}) == "; did you mean 'grid'?");
  CHECK(did_you_mean("banana", {"block", "grid"}).empty());
}

TEST_CASE("control characters are escaped and accents are kept") {
  CHECK(printable("caf\xC3\xA9\x1B[2J\xFF\xC2\x9B") == "caf\xC3\xA9\\x1b[2J\\xff\\xc2\\x9b");
}

TEST_CASE("what is not quite UTF-8, and what reorders text, is escaped") {
  CHECK(printable("\xE0\x80\x9B") == R"(\xe0\x80\x9b)");
  CHECK(printable("\xED\xA0\x80") == R"(\xed\xa0\x80)");
  CHECK(printable("\xF4\x90\x80\x80\xE2\x82") == R"(\xf4\x90\x80\x80\xe2\x82)");
  CHECK(printable("\xD8\x9C\xE2\x80\xA8") == R"(\u061c\u2028)");
  CHECK(printable("a\r\nb\rc\t\U0001F600") == "a\nb\\x0dc\t\U0001F600");
}

TEST_CASE("every occurrence of a part is removed") {
  CHECK(without("abxababyab", "ab") == "xy");
  CHECK(without("abc", "") == "abc");
}

TEST_CASE("table columns line up") {
  CHECK(format_table({{"a", "b"}, {"long", "c"}}, "") == "a     b\nlong  c\n");
}

TEST_CASE("sizes are read with or without units") {
  CHECK(parse_size("1500") == 1500);
  CHECK(parse_size("1.5 KiB") == 1536);
  CHECK(parse_size("2g") == 2ULL << 30);
  for (const char* wrong : {"", "G", "-1M", "3 apples", "nan", "1e30"}) {
    CHECK_FALSE(parse_size(wrong));
  }
}

}  // namespace ptxstep
