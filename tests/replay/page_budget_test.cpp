#include <doctest/doctest.h>

#include "report/html/budget.hpp"
#include "report/html/page_data.hpp"

namespace ptxstep::html {
namespace {

constexpr std::size_t launch_of_first_cause = 250;

/// Far more than fits, in text that grows sixfold when it is embedded.
Page oversized_page() {
  const std::string text(300, '<');
  Page page{.verdict = {{"status", "differs"}}, .problems = std::vector(3, text)};
  for (std::size_t n = 0; n < 300; ++n) {
    page.launches.push_back(
        {.number = n,
         .kernel = "k",
         .precedence = n == launch_of_first_cause ? Precedence::FirstCause : Precedence::Wrong,
         .has_details = true});
  }
  page.details_of = [text](std::size_t n) {
    const Blob values = Blob::from_bytes(Bytes(20'000 + n, std::byte{7}));
    const PageMap map = map_of_values("", BoundView(plain_view(ElementType::U8), "x", values, {}));
    return LaunchDetails{.findings = std::vector(20, Finding{.message = text}),
                         .buffers = std::vector(3, PageBuffer{{{"name", text}}, {map}})};
  };
  return page;
}

TEST_CASE("a page keeps to its budget, and spends it on the first cause first") {
  const Page page = oversized_page();
  for (const std::uint64_t bytes : {50'000U, 123'457U, 250'000U}) {
    CAPTURE(bytes);
    const Json data = page_data(page, {}, bytes);
    CHECK(embeddable(data).size() <= bytes);
    CHECK(data.at("launches").size() == page.launches.size());
    CHECK(data.at("details").size() < page.launches.size());
    const Json& first = data.at("details").at(0);
    CHECK(first.at("launch") == launch_of_first_cause);
    CHECK(first.at("findings").size() + first.at("findings_left_out").get<std::size_t>() == 20);
    CHECK(first.at("buffers").at(0).at("maps").at(0).at("data") == 0);
  }
}

TEST_CASE("when not all launches can be listed, the first cause and the last launch are") {
  const Json data = page_data(oversized_page(), {}, 9'000);
  CHECK(embeddable(data).size() <= 9'000);
  CHECK(data.at("launch_count") == 300);
  CHECK(data.at("launches").size() < 300);
  CHECK(data.at("first_shown") == launch_of_first_cause);
  CHECK(data.at("launches").back().at(0) == 299);
}

}  // namespace
}  // namespace ptxstep::html
