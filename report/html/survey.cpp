#include "report/html/survey.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <tuple>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "replay/views/page_pair.hpp"
#include "replay/views/pair_measure.hpp"

namespace ptxstep::html {
namespace {

struct Grade {
  int level = 0;
  std::uint64_t distance = 0;
};

/// Assigns each element its level, using the same measures as the comparison.
class Grader {
 public:
  Grader(const KeptContents& contents, MapKind kind)
      : type_(contents.a.view().type), kind_(kind), limits_(contents.tolerance.for_type(type_)) {}

  int min_severe_level() const {
    return kind_ == MapKind::Values ? levels::infinity : levels::beyond_tolerance;
  }

  template <typename Measure>
  [[gnu::always_inline]] Grade grade(const Measure& measure, const std::byte* a,
                                     const std::byte* b) const {
    const PairMeasure pair = measure(a, b);
    if (!pair.differs) {
      return {};
    }
    if (!pair.finite) [[unlikely]] {
      return grade_special(measure_special_pair(type_, {a, Measure::size}, {b, Measure::size}));
    }
    if (kind_ == MapKind::Differences) {
      const int base = limits_.allow(pair) ? levels::tolerated : levels::beyond_tolerance;
      return {base + 64 - std::countl_zero(pair.ulp), pair.ulp};
    }
    const auto bits = std::bit_cast<std::uint64_t>(pair.magnitudes.b);
    const int exponent = static_cast<int>(bits >> 52) - 1023;
    return {std::clamp(levels::one + exponent, 1, levels::infinity - 1), bits};
  }

 private:
  Grade grade_special(const SpecialPair& pair) const {
    if (kind_ == MapKind::Values) {
      return {std::isnan(pair.magnitudes.b) ? levels::nan : levels::infinity};
    }
    const int base = pair.match && !limits_.exact ? levels::tolerated : levels::beyond_tolerance;
    return {base + levels::width_if_not_finite};
  }

  ElementType type_;
  MapKind kind_;
  ToleranceLimits limits_;
};

MapElement map_element(const MapPlace& place, int level, const std::byte* a, const std::byte* b,
                       std::size_t size) {
  MapElement element{.place = place, .level = static_cast<std::uint8_t>(level)};
  std::memcpy(element.a.data(), a, size);
  std::memcpy(element.b.data(), b, size);
  return element;
}

/// Surveys pages, on one thread.
class Surveyor {
 public:
  Surveyor(const KeptContents& contents, MapKind kind, const CellGrid& grid)
      : view_(contents.a),
        grid_(grid),
        grader_(contents, kind),
        per_page_(page_size / size_of(view_.view().type)),
        pages_(view_.contents(), contents.b, contents.translate) {
    found.cells.resize(grid.rows * grid.columns);
  }

  void survey_pages(std::uint64_t first, std::uint64_t end) {
    with_pair_measure(view_.view().type, [&](const auto& measure) {
      for_each_placed_run(view_, first * per_page_, end * per_page_, [&](const PlacedRun& run) {
        // A run never crosses a page: only a sparse view is surveyed several pages at a time, and
        // its runs are single elements.
        pages_.move_to(run.first.index / per_page_);
        if (!pages_.same()) {
          survey_run(measure, run);
        }
      });
    });
  }

  Survey found;
  std::size_t room_for_severe = 0;
  std::size_t room_for_slight = 0;

 private:
  template <typename Measure>
  void survey_run(const Measure& measure, const PlacedRun run) {
    const std::size_t start = run.first.index % per_page_ * Measure::size;
    const std::byte* const first_a = &pages_.a()[start];
    const std::byte* const first_b = &pages_.b()[start];
    const Grader grader = grader_;
    const CellGrid grid = grid_;
    for (std::uint64_t i = 0; i < run.count; ++i) {
      const std::byte* const a = first_a + i * run.step.index * Measure::size;
      const std::byte* const b = first_b + i * run.step.index * Measure::size;
      if (std::memcmp(a, b, Measure::size) == 0) {
        continue;
      }
      const auto [level, distance] = grader.grade(measure, a, b);
      const MapPlace place = run.at(i);
      ++found.histogram[static_cast<std::size_t>(level)];
      MapCell& cell = found.cells[grid.cell_of(place)];
      ++cell.count;
      if (level > cell.worst.level || (level == cell.worst.level && distance > cell.distance)) {
        cell.distance = distance;
        cell.worst = map_element(place, level, a, b, Measure::size);
      }
      const bool is_severe = level >= grader.min_severe_level();
      if (std::size_t& room = is_severe ? room_for_severe : room_for_slight; room != 0) {
        --room;
        (is_severe ? found.severe : found.slight)
            .push_back(map_element(place, level, a, b, Measure::size));
      }
    }
  }

  const BoundView& view_;
  const CellGrid& grid_;
  Grader grader_;
  std::uint64_t per_page_;
  PagePair pages_;
};

void move_elements(std::vector<MapElement>& from, std::vector<MapElement>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

void merge_counts(const Survey& from, Survey& to) {
  for (std::size_t level = 0; level < to.histogram.size(); ++level) {
    to.histogram[level] += from.histogram[level];
  }
  for (std::size_t i = 0; i < to.cells.size(); ++i) {
    const std::uint64_t count = to.cells[i].count + from.cells[i].count;
    if (is_worse(from.cells[i], to.cells[i])) {
      to.cells[i] = from.cells[i];
    }
    to.cells[i].count = count;
  }
}

void keep_first_elements(std::vector<MapElement>& elements, std::size_t maximum) {
  std::ranges::sort(elements, {}, [](const MapElement& each) { return each.place.index; });
  elements.resize(std::min(elements.size(), maximum));
}

}  // namespace

CellGrid::CellGrid(const BoundView& view, std::uint64_t max_cells)
    : rows(view.rows()), columns(view.columns()) {
  while (rows > max_cells / columns) {
    ++(rows >= columns ? row_shift : column_shift);
    std::uint64_t& longer = rows >= columns ? rows : columns;
    longer = divide_up(longer, 2);
  }
}

bool is_worse(const MapCell& x, const MapCell& y) {
  return std::tie(x.worst.level, x.distance, y.worst.place.index) >
         std::tie(y.worst.level, y.distance, x.worst.place.index);
}

Survey survey_contents(const KeptContents& contents, MapKind kind, const CellGrid& grid,
                       std::size_t max_listed) {
  constexpr std::size_t max_threads = 8;
  constexpr std::size_t pages_worth_a_thread = 64;
  const std::vector<std::uint64_t> pages = differing_pages(contents.a.contents(), contents.b);
  // A sparse view's indices are read from their start, so it is done in one piece.
  const bool is_one_piece = contents.a.view().is_sparse() && !pages.empty();
  const std::size_t pieces = is_one_piece ? 1 : pages.size();
  Survey whole{.cells = std::vector<MapCell>(grid.rows * grid.columns)};
  Progress progress("mapping a buffer", pieces);
  std::mutex mutex;
  std::size_t next = 0;
  const std::size_t threads = std::min(divide_up(pieces, pages_worth_a_thread), max_threads);
  parallel_for(threads, max_threads, [&](std::size_t) {
    Surveyor surveyor(contents, kind, grid);
    std::unique_lock lock(mutex);
    while (next < pieces) {
      // Pieces are handed out in order, so every element listed so far precedes this piece.
      const std::uint64_t page = pages[next++];
      surveyor.room_for_severe = max_listed - std::min(max_listed, whole.severe.size());
      surveyor.room_for_slight = max_listed - std::min(max_listed, whole.slight.size());
      lock.unlock();
      surveyor.survey_pages(page, (is_one_piece ? pages.back() : page) + 1);
      progress.advance();
      lock.lock();
      move_elements(surveyor.found.severe, whole.severe);
      move_elements(surveyor.found.slight, whole.slight);
    }
    merge_counts(surveyor.found, whole);
  });
  keep_first_elements(whole.severe, max_listed);
  keep_first_elements(whole.slight, max_listed);
  return whole;
}

std::vector<MapElement> read_map_elements(const KeptContents& contents, MapKind kind,
                                          const std::vector<MapPlace>& places) {
  const Grader grader(contents, kind);
  const std::size_t size = size_of(contents.a.view().type);
  PagePair pages(contents.a.contents(), contents.b, contents.translate);
  std::vector<MapElement> elements;
  elements.reserve(places.size());
  with_pair_measure(contents.a.view().type, [&](const auto& measure) {
    for (const MapPlace& place : places) {
      pages.move_to(place.index * size / page_size);
      const std::byte* const a = &pages.a()[place.index * size % page_size];
      const std::byte* const b = &pages.b()[place.index * size % page_size];
      elements.push_back(map_element(place, grader.grade(measure, a, b).level, a, b, size));
    }
  });
  return elements;
}

}  // namespace ptxstep::html
