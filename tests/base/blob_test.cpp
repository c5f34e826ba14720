#include "base/blob.hpp"

#include "tests/support/checks.hpp"

namespace ptxstep {

TEST_CASE("a blob reads back what was written across pages and stores no zeros") {
  const std::string text = "across the boundary";
  const Blob empty(5 * page_size + 3);
  const Blob blob = empty.with_bytes(2 * page_size - 6, bytes_of(text));

  CHECK(blob.pages().size() == 2);
  CHECK(text_of(blob.read(2 * page_size - 6, text.size())) == text);
  CHECK(is_all_zero(blob.read(3 * page_size, 2 * page_size + 3)));
  CHECK(differing_pages(empty, blob) == std::vector<std::uint64_t>{1, 2});
  CHECK(blob.with_bytes(2 * page_size - 6, Bytes(text.size())) == empty);
}

TEST_CASE("a change to a large blob shares the leaves that it does not touch") {
  constexpr std::uint64_t leaf_size = pages_in_a_leaf * page_size;
  const Blob before =
      Blob(5 * leaf_size).with_bytes(7, bytes_of("a")).with_bytes(3 * leaf_size, bytes_of("b"));
  const Blob after = before.with_bytes(2 * leaf_size - 1, bytes_of("cd"));

  REQUIRE(after.leaves().size() == 4);
  CHECK(after.leaves().front() == before.leaves().front());
  CHECK(after.leaves().back() == before.leaves().back());
  CHECK(differing_pages(before, after) == std::vector<std::uint64_t>{511, 512});
  std::vector<std::uint64_t> indices;
  for (const Blob::Page& page : after.pages()) {
    indices.push_back(page.index);
  }
  CHECK(indices == std::vector<std::uint64_t>{0, 511, 512, 768});
  CHECK(before.find_page(512) == nullptr);
  CHECK(after.digest() != before.digest());
  CHECK(after.with_bytes(2 * leaf_size - 1, Bytes(2)).digest() == before.digest());
}

TEST_CASE("a blob larger than the scratch memory reads back whole") {
  const Blob blob = Blob::generate(
      200 * mib, [](std::uint64_t offset, MutableByteSpan page) { store(page, 8, offset + 1); });
  BlobReader reader(blob);
  std::uint64_t wrong = 0;
  for (std::uint64_t offset = 0; offset < blob.size(); offset += page_size) {
    wrong += reader.value_at<std::uint64_t>(offset + 8) != offset + 1 ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a digest is the published XXH3-128 value") {
  CHECK(to_string(digest_of({})) == "99aa06d3014798d86001c324468d497f");
  CHECK(parse_digest("99aa06d3014798d86001c324468d497f") == digest_of({}));
}

}  // namespace ptxstep
