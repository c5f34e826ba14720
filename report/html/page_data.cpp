#include "report/html/page_data.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "report/html/budget.hpp"
#include "report/html/heat_map.hpp"
#include "report/html/listings.hpp"

namespace ptxstep::html {
namespace {

constexpr std::uint64_t bytes_for_a_list_of_lines = 200'000;
constexpr std::uint64_t bytes_for_launch_rows = 3'500'000;
constexpr std::uint64_t bytes_for_a_fleet = 5'000'000;
constexpr std::uint64_t min_map_bytes = 2'000;
constexpr std::uint64_t max_map_bytes = 3'000'000;

/// Returns the indices below `count`, stably sorted by rising key.
template <typename KeyOf>
std::vector<std::size_t> places_by(std::size_t count, const KeyOf& key_of) {
  std::vector<std::size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::size_t place) { return std::pair(key_of(place), place); });
  return places;
}

/// A table of the strings that launch rows share. The rows refer to them by index.
class RowWords {
 public:
  std::optional<std::size_t> place_of(const std::string& word, Budget& budget) {
    constexpr std::size_t longest_word = 160;
    const std::string text = clipped(word, longest_word);
    if (!places_.contains(text)) {
      if (!budget.take(text)) {
        return std::nullopt;
      }
      places_[text] = words_.size();
      words_.push_back(text);
    }
    return places_.at(text);
  }
  const std::vector<std::string>& words() const { return words_; }

 private:
  std::map<std::string, std::size_t> places_;
  std::vector<std::string> words_;
};

class PageFiller {
 public:
  PageFiller(const Page& page, std::uint64_t bytes) : page_(page), budget_(bytes) {}

  Json fill(const PageCommands& commands) {
    // This object always fits, because its dozen strings are clipped.
    Json data = with_clipped_strings({{"verdict", page_.verdict},
                                      {"command", commands.typed},
                                      {"to_narrow", commands.to_narrow},
                                      {"views", commands.views},
                                      {"launch_count", page_.launches.size()}});
    budget_.take(data);
    data["problems"] = budget_.part(bytes_for_a_list_of_lines).take_lines(page_.problems);
    data["notes"] = budget_.part(bytes_for_a_list_of_lines).take_lines(page_.notes);
    add_rows(data, "modules", page_.modules, bytes_for_a_list_of_lines);
    add_rows(data, "fleet", page_.fleet, bytes_for_a_fleet);
    std::vector<std::size_t> listed = list_launches(data);
    if (!listed.empty()) {
      data["first_shown"] = page_.launches[listed.front()].number;
    }
    std::erase_if(listed, [&](std::size_t place) { return !page_.launches[place].has_details; });
    const std::size_t items = listed.size() + (page_.outputs.empty() ? 0 : 1);
    Json details = Json::array();
    for (std::size_t i = 0; i < listed.size() && budget_.left() > min_map_bytes; ++i) {
      if (auto json = details_json(listed[i], budget_.share(i, items))) {
        details.push_back(std::move(*json));
      }
    }
    data["details"] = std::move(details);
    data["outputs"] = Json::object();
    add_buffers(data["outputs"], page_.outputs, budget_);
    data["maps"] = std::move(maps_);
    return data;
  }

 private:
  /// Adds the leading rows that fit in `bytes`, and the count of the rest.
  void add_rows(Json& data, const std::string& key, const std::vector<Json>& rows,
                std::uint64_t bytes) {
    if (rows.empty()) {
      return;
    }
    Budget budget = budget_.part(bytes);
    Json& listed = data[key] = Json::array();
    for (const Json& whole : rows) {
      Json row = with_clipped_strings(whole);
      if (!budget.take(row)) {
        break;
      }
      listed.push_back(std::move(row));
    }
    const std::size_t left_out = rows.size() - listed.size();
    data[key + "_left_out"] = left_out;
  }

  /// Returns the indices of the page's launches, the most important first.
  std::vector<std::size_t> by_precedence() const {
    // The last launch comes early in its class, because it shows how far an error has grown.
    return places_by(page_.launches.size(), [&](std::size_t place) {
      const bool is_an_end = place == 0 || place + 1 == page_.launches.size();
      return std::pair(page_.launches[place].precedence, !is_an_end);
    });
  }

  /// Returns the indices of the launches that fit, by precedence.
  std::vector<std::size_t> list_launches(Json& data) {
    Budget budget = budget_.part(bytes_for_launch_rows);
    RowWords words;
    std::vector<std::size_t> listed;
    std::map<std::size_t, Json> rows;
    for (const std::size_t place : by_precedence()) {
      const LaunchRow& launch = page_.launches[place];
      Json row = Json::array({launch.number, launch.has_details ? 1 : 0});
      bool fits = true;
      for (const auto* word : {&launch.kernel, &launch.verdict, &launch.tone, &launch.remark}) {
        const auto known = words.place_of(*word, budget);
        fits = fits && known.has_value();
        row.push_back(known.value_or(0));
      }
      std::ranges::copy(launch.errors, std::back_inserter(row));
      if (!fits || !budget.take(row)) {
        break;
      }
      rows[place] = std::move(row);
      listed.push_back(place);
    }
    data["words"] = words.words();
    Json& in_order = data["launches"] = Json::array();
    for (auto& [place, row] : rows) {
      in_order.push_back(std::move(row));
    }
    return listed;
  }

  std::optional<Json> details_json(std::size_t place, Budget budget) {
    const LaunchDetails details = page_.details_of(place);
    Json json = with_clipped_strings(details.facts);
    json["launch"] = page_.launches[place].number;
    if (!budget.take(json)) {
      return std::nullopt;
    }
    Budget for_findings = budget.part(budget.left() / (details.buffers.empty() ? 1 : 2));
    Json findings = Json::array();
    for (const Finding& finding : details.findings) {
      auto described = finding_json(finding, details.code, for_findings);
      if (!described) {
        break;
      }
      findings.push_back(std::move(*described));
    }
    json["findings_left_out"] = details.findings.size() - findings.size();
    json["findings"] = std::move(findings);
    add_buffers(json, details.buffers, budget);
    return json;
  }

  std::optional<Json> finding_json(const Finding& finding, const LaunchCode& code, Budget& budget) {
    Json json = with_clipped_strings(finding);
    if (finding.ulp) {
      json["ulp"] = std::to_string(*finding.ulp);
    }
    for (const std::uint32_t reach : {budget.left() > 100'000 ? 40U : 6U, 0U}) {
      json["code"] = listings_.around(finding, code, reach);
      if (budget.take(json)) {
        return json;
      }
    }
    return std::nullopt;
  }

  void add_buffers(Json& holder, const std::vector<PageBuffer>& buffers, Budget& budget) {
    Json listed = Json::array();
    for (const PageBuffer& buffer : buffers) {
      Json json = with_clipped_strings(buffer.facts);
      json["maps"] = Json::array();
      for (const PageMap& map : buffer.maps) {
        // The map's index replaces "left out" below, and is never longer than that text.
        json["maps"].push_back(with_clipped_strings(
            {{"title", map.title}, {"sides", map.sides}, {"data", "left out"}}));
      }
      if (!budget.take(json)) {
        break;
      }
      listed.push_back(std::move(json));
    }
    const std::vector<std::size_t> order =
        places_by(listed.size(), [&](std::size_t i) { return !buffers[i].is_asked_for; });
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      const std::size_t i = order[rank];
      Budget share = budget.share(rank, order.size());
      const std::vector<PageMap>& maps = buffers[i].maps;
      for (std::size_t j = 0; j < maps.size(); ++j) {
        if (const auto place = add_map(maps[j], share.share(j, maps.size()))) {
          listed[i]["maps"][j]["data"] = *place;
        }
      }
    }
    holder["buffers_left_out"] = buffers.size() - listed.size();
    holder["buffers"] = std::move(listed);
  }

  /// Finds an identical earlier map, so that a buffer that stays unchanged is drawn only once.
  std::optional<std::size_t> find_drawn(const PageMap& map) const {
    const KeptContents& wanted = *map.contents;
    if (wanted.translate || wanted.a.view().is_sparse()) {
      return std::nullopt;
    }
    const auto found = std::ranges::find_if(drawn_, [&](const PageMap& known) {
      return known.kind == map.kind && known.contents->b == wanted.b &&
             known.contents->a.contents() == wanted.a.contents() &&
             known.contents->a.view() == wanted.a.view() && !known.contents->translate;
    });
    return found == drawn_.end() ? std::nullopt
                                 : std::optional<std::size_t>(found - drawn_.begin());
  }

  /// Returns the map's index among the page's maps, or nothing if it is left out.
  std::optional<std::size_t> add_map(const PageMap& map, Budget budget) {
    if (!map.contents) {
      return std::nullopt;
    }
    if (const auto place = find_drawn(map)) {
      return place;
    }
    const std::uint64_t bytes = std::min(budget.left() / 2, max_map_bytes);
    if (bytes < min_map_bytes || !reading_.take(*map.contents)) {
      return std::nullopt;
    }
    Json json = heat_map_json(*map.contents, map.kind, bytes);
    if (!budget.take(json)) {
      return std::nullopt;
    }
    maps_.push_back(std::move(json));
    drawn_.push_back(map);
    return maps_.size() - 1;
  }

  const Page& page_;
  Budget budget_;
  ReadingAllowance reading_;
  Listings listings_;
  Json maps_ = Json::array();
  std::vector<PageMap> drawn_;
};

}  // namespace

Json page_data(const Page& page, const PageCommands& commands, std::uint64_t bytes) {
  constexpr std::uint64_t for_keys_and_brackets = 1000;
  return PageFiller(page, bytes - for_keys_and_brackets).fill(commands);
}

}  // namespace ptxstep::html
