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

TEST_CASE("table columns line up") {
  CHECK(format_table({{"a", "b"}, {"long", "c"}}, "") == "a     b\nlong  c\n");
}

}  // namespace ptxstep
