#include "report/html/heat_map.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/enum_names.hpp"

namespace ptxstep::html {
namespace {

constexpr EnumNames<ViewKind, 7> map_layout_names{
    {"vector", "rows", "columns", "upper", "lower", "sparse", "sparse"}};

/// A stream of unsigned LEB128 numbers and raw bytes.
class PackedStream {
 public:
  void add_number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) {
      bytes_.push_back(static_cast<std::byte>(value | 0x80));
    }
    bytes_.push_back(static_cast<std::byte>(value));
  }
  /// Writes twice the distance, plus 1 if the move is backwards.
  void add_move(std::uint64_t from, std::uint64_t to) {
    add_number(to >= from ? 2 * (to - from) : 2 * (from - to) + 1);
  }
  void add_bytes(ByteSpan bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

  /// Without padding, which browsers do not need.
  std::string base64() const {
    constexpr std::string_view digits =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string text;
    unsigned pending = 0;
    unsigned width = 0;
    for (const std::byte byte : bytes_) {
      pending = pending << 8 | std::to_integer<unsigned>(byte);
      for (width += 8; width >= 6; width -= 6) {
        text += digits[pending >> (width - 6) & 63];
      }
    }
    if (width != 0) {
      text += digits[pending << (6 - width) & 63];
    }
    return text;
  }

 private:
  Bytes bytes_;
};

/// Chooses the elements whose values the page holds. Add the most informative ones first.
class ElementChoice {
 public:
  ElementChoice(const KeptContents& contents, MapKind kind, std::size_t maximum)
      : contents_(contents), kind_(kind), maximum_(maximum) {}

  void add(const MapElement& element) {
    if (chosen_.size() < maximum_) {
      chosen_.emplace(element.place.index, element);
    }
  }

  void add_neighbours(const std::vector<MapPlace>& centres, std::uint64_t reach) {
    std::map<std::uint64_t, MapPlace> wanted;
    for (const MapPlace& centre : centres) {
      const std::vector<MapPlace> near = places_around(contents_.a, centre, reach);
      if (chosen_.size() + wanted.size() + near.size() > maximum_) {
        break;
      }
      for (const MapPlace& place : near) {
        if (!chosen_.contains(place.index)) {
          wanted.emplace(place.index, place);
        }
      }
    }
    std::vector<MapPlace> places;
    places.reserve(wanted.size());
    for (const auto& [index, place] : wanted) {
      places.push_back(place);
    }
    for (const MapElement& element : read_map_elements(contents_, kind_, places)) {
      add(element);
    }
  }

  std::vector<MapElement> by_index() const {
    std::vector<MapElement> elements;
    elements.reserve(chosen_.size());
    for (const auto& [index, element] : chosen_) {
      elements.push_back(element);
    }
    return elements;
  }

 private:
  const KeptContents& contents_;
  MapKind kind_;
  std::size_t maximum_;
  std::map<std::uint64_t, MapElement> chosen_;
};

std::vector<MapElement> every_element(const KeptContents& contents, MapKind kind) {
  std::vector<MapPlace> places;
  for_each_placed_run(contents.a, 0, UINT64_MAX, [&](const PlacedRun& run) {
    for (std::uint64_t i = 0; i < run.count; ++i) {
      places.push_back(run.at(i));
    }
  });
  return read_map_elements(contents, kind, places);
}

std::vector<MapElement> telling_elements(const KeptContents& contents, MapKind kind,
                                         const Survey& survey, std::size_t maximum) {
  // Limited because neighbours lie in pages that would not otherwise be read.
  constexpr std::size_t max_neighbourhoods = 128;
  ElementChoice choice(contents, kind, maximum);
  std::vector<MapPlace> marked;
  for (const MapCell& cell : survey.cells) {
    if (cell.count != 0) {
      choice.add(cell.worst);
      marked.push_back(cell.worst.place);
    }
  }
  if (marked.empty()) {
    return {};
  }
  const MapElement& first = (survey.severe.empty() ? survey.slight : survey.severe).front();
  choice.add(first);
  const MapCell& worst = *std::ranges::min_element(survey.cells, is_worse);
  for (const std::uint64_t reach : {8, 24}) {
    choice.add_neighbours({first.place, worst.worst.place}, reach);
  }
  for (const std::vector<MapElement>* list : {&survey.severe, &survey.slight}) {
    for (const MapElement& element : *list) {
      choice.add(element);
    }
  }
  marked.resize(std::min(marked.size(), max_neighbourhoods));
  choice.add_neighbours(marked, 8);
  return choice.by_index();
}

std::string packed_cells(const std::vector<MapCell>& cells) {
  PackedStream stream;
  std::size_t last = 0;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].count != 0) {
      stream.add_number(i - std::exchange(last, i));
      stream.add_number(cells[i].count);
    }
  }
  return stream.base64();
}

std::string packed_elements(const std::vector<MapElement>& elements, const View& view,
                            MapKind kind) {
  const std::size_t size = size_of(view.type);
  PackedStream stream;
  MapPlace last;
  for (const MapElement& element : elements) {
    stream.add_move(last.row, element.place.row);
    if (!view.is_vector()) {
      stream.add_move(last.column, element.place.column);
    }
    if (view.is_sparse()) {
      stream.add_number(element.place.index - last.index);
    }
    last = element.place;
    stream.add_bytes(std::as_bytes(std::span(&element.level, 1)));
    stream.add_bytes(ByteSpan(element.b).first(size));
    if (kind == MapKind::Differences && element.level != 0) {
      stream.add_bytes(ByteSpan(element.a).first(size));
    }
  }
  return stream.base64();
}

}  // namespace

Json heat_map_json(const KeptContents& contents, MapKind kind, std::uint64_t bytes) {
  const BoundView& bound = contents.a;
  const View& view = bound.view();
  const std::uint64_t bytes_of_element = (kind == MapKind::Values ? 1 : 2) * size_of(view.type) + 5;
  const std::size_t maximum = std::max<std::uint64_t>(bytes * 3 / 4 / bytes_of_element, 16);
  const bool is_whole = bound.element_count() <= maximum;
  // Finer cells than these are smaller than the page can draw them.
  const std::uint64_t max_cells = view.is_vector() ? 16384 : 65536;
  const CellGrid grid(bound, is_whole ? 1 : std::min(maximum / 2, max_cells));
  const Survey survey = survey_contents(contents, kind, grid, is_whole ? 0 : maximum);

  Json histogram = Json::array();
  for (std::size_t level = 0; level < survey.histogram.size(); ++level) {
    if (survey.histogram[level] != 0) {
      histogram.push_back({level, survey.histogram[level]});
    }
  }
  return {{"kind", kind == MapKind::Values ? "values" : "differences"},
          {"type", to_string(view.type)},
          {"layout", map_layout_names.name(view.kind)},
          {"rows", bound.rows()},
          {"columns", bound.columns()},
          {"offset", view.offset},
          {"pitch", view.pitch},
          {"increment", view.increment},
          {"count", bound.element_count()},
          {"is_whole", is_whole},
          {"cell_shifts", {grid.row_shift, grid.column_shift}},
          {"histogram", histogram},
          {"cells", packed_cells(survey.cells)},
          {"elements", packed_elements(is_whole ? every_element(contents, kind)
                                                : telling_elements(contents, kind, survey, maximum),
                                       view, kind)}};
}

}  // namespace ptxstep::html
