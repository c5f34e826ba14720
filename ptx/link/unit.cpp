#include "ptx/link/unit.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "ptx/syntax/body_parser.hpp"
#include "ptx/syntax/constant.hpp"
#include "ptx/syntax/declaration.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

class UnitSplitter {
 public:
  explicit UnitSplitter(std::string_view text) : lexer_(text, "PTX to link") {}

  void split_into(Unit& unit) {
    while (!lexer_.at(TokenKind::End)) {
      if (lexer_.accept(".version") || lexer_.accept(".target") || lexer_.accept(",")) {
        lexer_.next();
      } else if (lexer_.accept(".address_size")) {
        unit.address_bits = parse_count(lexer_, "an address size", 64);
      } else if (!lexer_.accept(";")) {
        unit.statements.push_back(read_statement());
      }
    }
    unit.last_file_number = files_.empty() ? 0 : files_.rbegin()->first;
  }

 private:
  using Kind = UnitStatement::Kind;
  using Linkage = UnitStatement::Linkage;

  UnitStatement read_statement() {
    const Token first = lexer_.peek();
    UnitStatement statement{.linkage = read_linkage()};
    if (lexer_.accept(".file")) {
      statement.kind = Kind::File;
      read_file_directive(lexer_, files_);
    } else if (lexer_.accept(".section")) {
      statement.kind = Kind::Section;
      statement.names = {lexer_.next().text};
      statement.head = lexer_.text_since(first);
      skip_bracketed(lexer_, "{", "}");
    } else if (lexer_.accept(".pragma")) {
      skip_statement(lexer_);
    } else if (lexer_.accept(".alias")) {
      statement.kind = Kind::Alias;
      statement.names = {lexer_.expect(TokenKind::Name, "a name")};
      skip_statement(lexer_);
    } else if (lexer_.at(".entry") || lexer_.at(".func")) {
      read_function(statement, first);
    } else {
      statement.kind = Kind::Variable;
      statement.is_definition = statement.linkage != Linkage::Extern;
      for (const Variable& variable : parse_declaration(lexer_)) {
        statement.names.push_back(variable.name);
      }
    }
    statement.text = lexer_.text_since(first);
    return statement;
  }

  Linkage read_linkage() {
    if (lexer_.accept(".extern")) {
      return Linkage::Extern;
    }
    if (lexer_.accept(".weak") || lexer_.accept(".common")) {
      return Linkage::Weak;
    }
    return lexer_.accept(".visible") ? Linkage::Visible : Linkage::Local;
  }

  void read_function(UnitStatement& statement, const Token& first) {
    statement.kind = lexer_.next().text == ".entry" ? Kind::Kernel : Kind::Function;
    while (lexer_.at("(") || lexer_.accept(".attribute")) {
      skip_bracketed(lexer_, "(", ")");
    }
    statement.names = {lexer_.expect(TokenKind::Name, "the function's name")};
    while (!lexer_.at("{") && !lexer_.at(";") && !lexer_.at(TokenKind::End)) {
      if (lexer_.next().text == ".pragma") {
        skip_statement(lexer_);
      }
    }
    statement.head = lexer_.text_since(first);
    statement.is_definition = !lexer_.accept(";");
    if (statement.is_definition) {
      skip_bracketed(lexer_, "{", "}");
    }
  }

  Lexer lexer_;
  std::map<std::uint64_t, std::string> files_;
};

}  // namespace

Unit split_unit(std::string_view text) {
  const auto header = read_header(text);
  if (!header) {
    throw InputError("the code to link does not start as PTX does");
  }
  Unit unit{.header = *header, .calls_indirectly = may_call_indirectly(text)};
  UnitSplitter(text).split_into(unit);
  return unit;
}

std::vector<std::string_view> names_mentioned(std::string_view text) {
  std::vector<std::string_view> names;
  for (Lexer lexer(text, "PTX to link"); !lexer.at(TokenKind::End); lexer.next()) {
    if (lexer.at(TokenKind::Name)) {
      names.push_back(lexer.peek().text);
    }
  }
  return names;
}

}  // namespace ptxstep::ptx
