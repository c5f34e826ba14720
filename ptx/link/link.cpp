#include "ptx/link/link.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "ptx/link/merge.hpp"
#include "ptx/link/unit.hpp"

namespace ptxstep::ptx {
namespace {

bool defines_kernel(std::string_view text, std::string_view kernel) {
  constexpr std::string_view directive = ".entry";
  for (std::size_t at = text.find(directive); at != std::string_view::npos;
       at = text.find(directive, at + 1)) {
    std::string_view rest = text.substr(at + directive.size());
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    // A unit that launches another's kernel declares it, with a semicolon in place of a body.
    if (rest.substr(0, rest.find_first_of("( \t\r\n{")) == kernel) {
      rest = rest.substr(0, rest.find('{'));
      if (!contains(rest.substr(0, rest.find(".pragma")), ";")) {
        return true;
      }
    }
  }
  return false;
}

/// Whether an initialiser may hold a function's address, as a vtable does.
bool has_function_table(const Unit& unit) {
  std::set<std::string_view> functions;
  for (const UnitStatement& statement : unit.statements) {
    if (statement.kind == UnitStatement::Kind::Function) {
      functions.insert(statement.names.front());
    } else if (statement.kind == UnitStatement::Kind::Variable &&
               std::ranges::any_of(names_mentioned(statement.text),
                                   [&](auto name) { return functions.contains(name); })) {
      return true;
    }
  }
  return false;
}

/// Finds the units that a given unit needs. A program may have hundreds, so a unit is parsed only
/// if its text contains a name that is being resolved.
class UnitChooser {
 public:
  explicit UnitChooser(const std::vector<std::string>& texts) : texts_(texts) {}

  std::vector<const Unit*> needed_by(std::size_t first) {
    choose(first);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is walked.
    for (std::size_t i = 0; i < chosen_.size(); ++i) {
      const Unit& each = *chosen_[i];
      for (const UnitStatement& statement : each.statements) {
        if (statement.linkage == UnitStatement::Linkage::Extern) {
          std::ranges::for_each(statement.names, [&](auto name) { choose_definer(name); });
        }
      }
      if (each.calls_indirectly) {
        choose_function_tables();
      }
    }
    return chosen_;
  }

 private:
  /// Returns null for a unit that cannot be parsed, whose definitions then stay external.
  const Unit* unit_at(std::size_t index) {
    const auto [entry, is_new] = units_.try_emplace(index);
    if (is_new) {
      try {
        entry->second = split_unit(texts_[index]);
      } catch (const InputError&) {
        return nullptr;
      }
    }
    return entry->second ? &*entry->second : nullptr;
  }

  void choose(std::size_t index) {
    const Unit* unit = unit_at(index);
    if (unit != nullptr && std::ranges::count(chosen_, unit) == 0) {
      chosen_.push_back(unit);
    }
  }

  void choose_definer(std::string_view name) {
    if (!sought_.insert(name).second) {
      return;
    }
    std::optional<std::size_t> weak;
    for (std::size_t i = 0; i < texts_.size(); ++i) {
      const Unit* unit = contains(texts_[i], name) ? unit_at(i) : nullptr;
      if (unit == nullptr) {
        continue;
      }
      for (const UnitStatement& statement : unit->statements) {
        if (std::ranges::count(statement.names, name) == 0) {
          continue;
        }
        if (statement.linkage == UnitStatement::Linkage::Visible) {
          choose(i);
          return;
        }
        if (statement.linkage == UnitStatement::Linkage::Weak && !weak) {
          weak = i;
        }
      }
    }
    if (weak) {
      choose(*weak);
    }
  }

  /// A virtual call can reach the methods of an object that another unit's kernel built.
  void choose_function_tables() {
    if (std::exchange(has_function_tables_, true)) {
      return;
    }
    for (std::size_t i = 0; i < texts_.size(); ++i) {
      if (const Unit* unit = unit_at(i); unit != nullptr && has_function_table(*unit)) {
        choose(i);
      }
    }
  }

  const std::vector<std::string>& texts_;
  std::map<std::size_t, std::optional<Unit>> units_;
  std::vector<const Unit*> chosen_;
  std::set<std::string_view> sought_;
  bool has_function_tables_ = false;
};

}  // namespace

std::optional<std::string> link_for_kernel(const std::vector<std::string>& units,
                                           std::string_view kernel) {
  const auto own = std::ranges::find_if(
      units, [&](const std::string& text) { return defines_kernel(text, kernel); });
  if (own == units.end()) {
    return std::nullopt;
  }
  if (units.size() == 1) {
    return *own;
  }
  UnitChooser chooser(units);
  const auto needed = chooser.needed_by(static_cast<std::size_t>(own - units.begin()));
  return needed.size() > 1 ? merge_units(needed) : *own;
}

std::string link_all(const std::vector<std::string>& units) {
  std::vector<Unit> split;
  std::vector<const Unit*> all;
  split.reserve(units.size());
  all.reserve(units.size());
  for (const std::string& text : units) {
    all.push_back(&split.emplace_back(split_unit(text)));
  }
  return merge_units(all);
}

}  // namespace ptxstep::ptx
