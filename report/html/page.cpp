#include "report/html/page.hpp"

#include <random>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "report/html/budget.hpp"
#include "report/html/page_data.hpp"

namespace ptxstep::html {
namespace {

constexpr std::string_view page_template =
#include "report/html/assets/page.html.inc"
    ;

constexpr std::string_view page_style =
#include "report/html/assets/page.css.inc"
#include "report/html/assets/parts.css.inc"
    ;

// Each script uses only the scripts before it.
// clang-format off
constexpr std::string_view page_script =
#include "report/html/assets/dom.js.inc"
#include "report/html/assets/elements.js.inc"
#include "report/html/assets/map_data.js.inc"
#include "report/html/assets/colours.js.inc"
#include "report/html/assets/map_window.js.inc"
#include "report/html/assets/map_canvas.js.inc"
#include "report/html/assets/values.js.inc"
#include "report/html/assets/histogram.js.inc"
#include "report/html/assets/heat_map.js.inc"
#include "report/html/assets/buffers.js.inc"
#include "report/html/assets/findings.js.inc"
#include "report/html/assets/growth.js.inc"
#include "report/html/assets/operators.js.inc"
#include "report/html/assets/launches.js.inc"
#include "report/html/assets/fleet.js.inc"
#include "report/html/assets/page.js.inc"
    ;
// clang-format on

std::string as_html_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (contains("<>&\"'", {&c, 1})) {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

/// Returns a Content-Security-Policy nonce. Only elements that carry the nonce may run, and a
/// snapshot's author cannot predict it.
std::string fresh_nonce() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace

PageMap map_of_values(std::string title, const BoundView& view) {
  const Blob& contents = view.contents();
  return {std::move(title), MapKind::Values,
          std::make_shared<const KeptContents>(
              KeptContents{view.over(Blob(contents.size())), contents})};
}

std::string render_page(const Page& page, const PageCommands& commands) {
  const Progress progress("making the page");
  const std::string nonce = fresh_nonce();
  const std::string title =
      as_html_text(clipped(fmt::format("{}: {}", page.verdict.at("status").get<std::string>(),
                                       page.verdict.at("headline").get<std::string>()),
                           200));
  const std::string text = as_html_text(clipped(page.text, 16 * kib));
  const auto with_data = [&](std::string_view data) {
    return fmt::format(fmt::runtime(page_template), fmt::arg("nonce", nonce),
                       fmt::arg("title", title), fmt::arg("text", text),
                       fmt::arg("style", page_style), fmt::arg("script", page_script),
                       fmt::arg("data", data));
  };
  return with_data(embeddable(page_data(page, commands, max_page_bytes - with_data("").size())));
}

}  // namespace ptxstep::html
