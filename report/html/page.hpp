#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/html/survey.hpp"
#include "snapshot/model/json.hpp"

// What a page is to show, whichever command it comes from. How much of it fits is decided later.

namespace ptxstep::html {

/// No page is larger.
constexpr std::uint64_t max_page_bytes = 9'900'000;

struct PageMap {
  std::string title;
  MapKind kind = MapKind::Differences;
  std::shared_ptr<const KeptContents> contents;  ///< Null if they were not kept.
  std::vector<std::string> sides{};              ///< What a and b are called.
};

/// The map of one buffer's own values.
PageMap map_of_values(std::string title, const BoundView& view);

struct PageBuffer {
  Json facts;
  std::vector<PageMap> maps;
  bool is_asked_for = false;  ///< --as gave its view, so its maps get space first.
};

struct LaunchDetails {
  Json facts = Json::object();
  std::vector<Finding> findings;
  LaunchCode code;
  std::vector<PageBuffer> buffers;  ///< The most important first.
};

/// Launches get space on the page in this order. Ties mostly go by launch order.
enum class Precedence : std::uint8_t { FirstCause, Wrong, NotChecked, Remarkable, Plain };

struct LaunchRow {
  std::uint64_t number = 0;
  std::string kernel;
  std::string verdict;
  std::string tone;  ///< "good", "bad", "caution" or "plain".
  std::string remark;
  /// The elements that differ, the greatest absolute error, and the greatest in ULPs.
  std::vector<Json> errors{};
  Precedence precedence = Precedence::Plain;
  bool has_details = false;
};

/// How to ask for more than the page holds.
struct PageCommands {
  std::string typed;      ///< The command that made the page.
  std::string to_narrow;  ///< A command that shows less, given --launch and --as.
  std::string views;      ///< The --as options that were typed.
};

struct Page {
  /// "status", "tone", "headline", and where they apply "cause", "about" and "next".
  Json verdict;
  std::string text;  ///< For a browser that runs no scripts.
  std::vector<std::string> problems;
  std::vector<std::string> notes;
  std::vector<LaunchRow> launches;
  /// Takes an index into `launches`. It is not called for launches that do not fit on the page.
  std::function<LaunchDetails(std::size_t)> details_of;
  std::vector<PageBuffer> outputs;
  std::vector<Json> modules;  ///< See errors_by_module.
  std::vector<Json> fleet;    ///< See fleet_rows.
};

/// Returns a self-contained HTML file.
std::string render_page(const Page& page, const PageCommands& commands);

}  // namespace ptxstep::html
