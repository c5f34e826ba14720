#include "investigate/sweep/table.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"

namespace ptxstep::sweep {

std::string Setting::family() const {
  switch (form) {
    case Form::Recording:
      return "the recording";
    case Form::Binary:
      return "the captured binary";
    case Form::Ptx:
      return fmt::format("the PTX{}{}", arithmetic == Arithmetic::Unfused ? ", unfused," : "",
                         on_gpu ? " by " + tool : " on the CPU");
    case Form::Source:
      break;
  }
  return fmt::format("the source by {}{}", tool, on_gpu ? "" : " on the CPU");
}

std::string Setting::name() const {
  return variant.empty() ? family() : fmt::format("{} ({})", family(), variant);
}

Gap Table::gap(const Row& a, const Row& b) const {
  return a.result == b.result ? Gap::None : measure(a, b);
}

std::vector<const Row*> Table::all(const Filter& wanted) const {
  std::vector<const Row*> found;
  for (const Row& row : rows) {
    if (row.result && wanted(row.setting)) {
      found.push_back(&row);
    }
  }
  return found;
}

const Row* Table::first(const Filter& wanted) const {
  const std::vector<const Row*> found = all(wanted);
  return found.empty() ? nullptr : found.front();
}

std::string name_rows(const std::vector<const Row*>& rows) {
  std::vector<std::string> families;
  for (const Row* row : rows) {
    if (std::ranges::count(families, row->setting.family()) == 0) {
      families.push_back(row->setting.family());
    }
  }
  for (std::string& family : families) {
    std::vector<std::string> variants;
    for (const Row* row : rows) {
      if (row->setting.family() == family && !row->setting.variant.empty()) {
        variants.push_back(row->setting.variant);
      }
    }
    family += variants.empty() ? "" : fmt::format(" ({})", join(variants, ", "));
  }
  return join(families, " and ");
}

}  // namespace ptxstep::sweep
