#include "ptx/link/merge.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "ptx/syntax/lexer.hpp"

namespace ptxstep::ptx {
namespace {

/// ptxas wants each name declared before it is used, and no `.extern` for what the module defines.
/// So the merged module has prototypes, then variables, then bodies.
class UnitMerger {
 public:
  explicit UnitMerger(const std::vector<const Unit*>& units) {
    std::set<std::string_view> taken;
    for (const Unit* unit : units) {
      for (const UnitStatement& statement : unit->statements) {
        if (statement.linkage != Linkage::Local) {
          taken.insert(statement.names.begin(), statement.names.end());
        }
      }
    }
    std::uint64_t files = 0;
    for (const Unit* unit : units) {
      inputs_.push_back({unit, inputs_.size(), files, clashing_locals(*unit, taken)});
      files += unit->last_file_number + 1;
    }
    for (const Input& input : inputs_) {
      for (const UnitStatement& statement : input.unit->statements) {
        resolve({&input, &statement});
      }
    }
  }

  std::string merge() {
    write_header();
    for_each(Kind::Pragma, [&](const Item& item) { write(item, item.statement->text); });
    for (const Kind kind : {Kind::Function, Kind::Kernel}) {
      for_each(kind, [&](const Item& item) { write_prototype(item); });
    }
    for_each(Kind::Variable, [&](const Item& item) { write_variable(item, 0); });
    for (const Kind kind : {Kind::Function, Kind::Kernel}) {
      for_each(kind, [&](const Item& item) {
        if (item.statement->is_definition && is_kept(item)) {
          write(item, item.statement->text);
        }
      });
    }
    for_each(Kind::Alias, [&](const Item& item) { write(item, item.statement->text); });
    for_each(Kind::File, [&](const Item& item) { write(item, item.statement->text); });
    write_sections();
    return std::move(text_);
  }

 private:
  using Kind = UnitStatement::Kind;
  using Linkage = UnitStatement::Linkage;

  struct Input {
    const Unit* unit = nullptr;
    std::size_t number = 0;
    std::uint64_t file_offset = 0;
    std::set<std::string_view> renamed;

    std::string name_for(std::string_view name) const {
      // Debug sections refer to labels from outside their functions, so labels must be unique.
      const bool changes = renamed.contains(name) || (number != 0 && name.starts_with("$L__"));
      return changes ? fmt::format("{}$unit{}", name, number) : std::string(name);
    }
  };

  struct Item {
    const Input* input = nullptr;
    const UnitStatement* statement = nullptr;

    std::string name() const { return input->name_for(statement->names.front()); }
  };

  static bool declares_symbols(const UnitStatement& statement) {
    return statement.kind == Kind::Function || statement.kind == Kind::Kernel ||
           statement.kind == Kind::Variable;
  }

  /// Adds the unit's local names to `taken`, and returns those that were there already.
  static std::set<std::string_view> clashing_locals(const Unit& unit,
                                                    std::set<std::string_view>& taken) {
    std::set<std::string_view> locals;
    for (const UnitStatement& statement : unit.statements) {
      if (declares_symbols(statement) && statement.linkage == Linkage::Local) {
        locals.insert(statement.names.begin(), statement.names.end());
      }
    }
    std::erase_if(locals, [&](std::string_view name) { return taken.insert(name).second; });
    return locals;
  }

  void resolve(const Item& item) {
    if (!declares_symbols(*item.statement)) {
      return;
    }
    const auto strength = [](const UnitStatement& statement) {
      return std::pair(statement.is_definition, statement.linkage);
    };
    for (const std::string_view name : item.statement->names) {
      Item& kept = symbols_.try_emplace(item.input->name_for(name), item).first->second;
      if (strength(*item.statement) > strength(*kept.statement)) {
        kept = item;
      }
    }
  }

  bool is_kept(const Item& item) const {
    return symbols_.at(item.name()).statement == item.statement;
  }

  template <typename Action>
  void for_each(Kind kind, const Action& action) const {
    for (const Input& input : inputs_) {
      for (const UnitStatement& statement : input.unit->statements) {
        if (statement.kind == kind) {
          action(Item{&input, &statement});
        }
      }
    }
  }

  void write_header() {
    const Unit& first = *inputs_.front().unit;
    std::pair version(0, 0);
    const Header* target = &first.header;
    for (const Input& input : inputs_) {
      const Header& header = input.unit->header;
      version = std::max(version, {header.version_major, header.version_minor});
      // sm_90a is above sm_90.
      if (std::pair(header.architecture(), header.target.size()) >
          std::pair(target->architecture(), target->target.size())) {
        target = &header;
      }
    }
    text_ = fmt::format(".version {}.{}\n.target {}{}\n.address_size {}\n\n", version.first,
                        version.second, target->target, first.header.is_debug ? ", debug" : "",
                        first.address_bits);
  }

  /// A kernel needs a prototype only if some unit declares it, to launch it from the device.
  void write_prototype(const Item& item) {
    const Item& kept = symbols_.at(item.name());
    if ((item.statement->kind == Kind::Function || !item.statement->is_definition) &&
        written_.insert(kept.statement).second) {
      write(kept, kept.statement->head, ";\n");
    }
  }

  /// Writes a variable, after any variables whose addresses its initialiser holds.
  void write_variable(const Item& item, int depth) {
    constexpr int deepest = 1000;
    if (depth > deepest || !is_kept(item) || !written_.insert(item.statement).second) {
      return;
    }
    for (const std::string_view name : names_mentioned(item.statement->text)) {
      const auto found = symbols_.find(item.input->name_for(name));
      if (found != symbols_.end() && found->second.statement->kind == Kind::Variable) {
        write_variable(found->second, depth + 1);
      }
    }
    write(item, item.statement->text);
  }

  /// `.loc` directives name inlined functions by labels in .debug_str, so those sections are
  /// joined. Only the first unit's other DWARF is kept; ptxas requires some in a debug build.
  void write_sections() {
    std::string strings;
    for_each(Kind::Section, [&](const Item& item) {
      const std::string_view text = item.statement->text;
      if (item.statement->names.front() == ".debug_str") {
        const std::size_t start = text.find('{', item.statement->head.size()) + 1;
        strings += rewritten(*item.input, text.substr(start, text.size() - start - 1));
      } else if (item.input->number == 0) {
        write(item, text);
      }
    });
    if (!strings.empty()) {
      text_ += fmt::format(".section .debug_str\n{{{}}}\n", strings);
    }
  }

  void write(const Item& item, std::string_view text, std::string_view end = "\n") {
    text_ += rewritten(*item.input, text);
    text_ += end;
  }

  /// Returns `text` with the names and file numbers of the merged module.
  static std::string rewritten(const Input& input, std::string_view text) {
    std::string result;
    std::size_t copied = 0;
    std::string_view previous;
    for (Lexer lexer(text, "PTX to link"); !lexer.at(TokenKind::End);
         previous = lexer.next().text) {
      const std::string_view token = lexer.peek().text;
      const auto start = static_cast<std::size_t>(token.data() - text.data());
      result += text.substr(copied, start - copied);
      copied = start + token.size();
      const auto file = is_among(previous, {".file", ".loc", "inlined_at"}) ? parse_unsigned(token)
                                                                            : std::nullopt;
      result += file ? std::to_string(*file + input.file_offset) : input.name_for(token);
    }
    result += text.substr(copied);
    return result;
  }

  std::vector<Input> inputs_;
  std::map<std::string, Item> symbols_;  ///< The statement that is kept for each name.
  std::set<const UnitStatement*> written_;
  std::string text_;
};

}  // namespace

std::string merge_units(const std::vector<const Unit*>& units) { return UnitMerger(units).merge(); }

}  // namespace ptxstep::ptx
