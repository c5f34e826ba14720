#include "ptx/syntax/body_parser.hpp"

#include <array>

#include "base/escape.hpp"
#include "ptx/syntax/constant.hpp"
#include "ptx/syntax/declaration.hpp"

namespace ptxstep::ptx {
namespace {

class BodyParser {
 public:
  BodyParser(Lexer& lexer, std::map<std::uint64_t, std::string>& files)
      : lexer_(lexer), files_(files) {}

  Body parse(const Function& function) {
    body_.scopes.emplace_back();
    declare(0, function.results);
    declare(0, function.parameters);
    parse_block(0, 0);
    return std::move(body_);
  }

 private:
  using Kind = Operand::Kind;
  using Position = std::array<std::uint64_t, 3>;  // File, line and column.

  void declare(std::uint32_t scope, const std::vector<Variable>& variables) {
    for (const Variable& variable : variables) {
      Scope& owner = body_.scopes[scope];
      auto& names = variable.name_count ? owner.numbered_variables : owner.variables;
      if (!names.emplace(variable.name, variable).second) {
        lexer_.fail_at(variable.line, fmt::format("'{}' is declared twice", variable.name));
      }
    }
  }

  void parse_block(std::uint32_t parent, int depth) {
    lexer_.check_depth(depth);
    lexer_.expect("{");
    const auto scope = static_cast<std::uint32_t>(body_.scopes.size());
    body_.scopes.emplace_back().parent = parent;
    while (!lexer_.accept("}")) {
      if (lexer_.at("{")) {
        parse_block(scope, depth + 1);
      } else if (lexer_.at(TokenKind::Directive)) {
        parse_directive(scope);
      } else if (lexer_.at(TokenKind::End)) {
        lexer_.fail_expected("'}'");
      } else if (!lexer_.accept(";")) {
        parse_label_or_instruction(scope);
      }
    }
  }

  void parse_directive(std::uint32_t scope) {
    if (lexer_.accept(".loc")) {
      parse_location();
    } else if (at_declaration(lexer_)) {
      declare(scope, parse_declaration(lexer_));
    } else if (lexer_.accept(".pragma")) {
      skip_statement(lexer_);
    } else if (lexer_.accept(".file")) {
      read_file_directive(lexer_, files_);
    } else {
      lexer_.fail_expected("an instruction or a declaration");
    }
  }

  Position parse_position() {
    return {parse_count(lexer_, "a file number"), parse_count(lexer_, "a line number"),
            parse_count(lexer_, "a column")};
  }

  void parse_location() {
    const Position position = parse_position();
    Location location{position[0], static_cast<std::uint32_t>(position[1]), std::nullopt};
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        location.inlined_at = call_site(parse_position());
      } else {
        lexer_.expect("function_name");
        lexer_.next();
        parse_offset(lexer_);
      }
    }
    location_ = add_location(position, location);
  }

  /// Returns the location of a call site. `inlined_at` gives only a position, and the last `.loc`
  /// at that position says where the call site was itself inlined.
  std::uint32_t call_site(const Position& position) {
    const auto found = latest_location_.find(position);
    if (found != latest_location_.end()) {
      return found->second;
    }
    return add_location(position, {position[0], static_cast<std::uint32_t>(position[1]), {}});
  }

  std::uint32_t add_location(const Position& position, const Location& location) {
    body_.locations.push_back(location);
    return latest_location_[position] = static_cast<std::uint32_t>(body_.locations.size() - 1);
  }

  void parse_label_or_instruction(std::uint32_t scope) {
    const Token first = lexer_.peek();
    Instruction instruction;
    if (lexer_.accept("@")) {
      const bool negated = lexer_.accept("!");
      instruction.guard = Operand{.kind = Kind::Name,
                                  .negated = negated,
                                  .name = lexer_.expect(TokenKind::Name, "a predicate")};
    }
    const std::string_view mnemonic = lexer_.expect(TokenKind::Name, "an instruction");
    if (!instruction.guard && lexer_.accept(":")) {
      parse_label(scope, first);
      return;
    }
    std::vector<std::string_view> modifiers;
    modifiers.reserve(4);
    while (lexer_.at(TokenKind::Directive)) {
      modifiers.push_back(lexer_.next().text.substr(1));
    }
    instruction.set_form(mnemonic, std::move(modifiers));
    is_call_ = instruction.is(Category::Call);
    instruction.operands = parse_operands(";", 0);
    instruction.text = lexer_.text_since(first);
    instruction.text.remove_suffix(1);
    instruction.line = first.line;
    instruction.scope = scope;
    instruction.location = location_;
    body_.instructions.push_back(std::move(instruction));
  }

  void parse_label(std::uint32_t scope, const Token& name) {
    Label label{static_cast<std::uint32_t>(body_.instructions.size()), {}};
    if (lexer_.accept(".callprototype")) {
      skip_statement(lexer_);
    } else if (lexer_.accept(".branchtargets") || lexer_.accept(".calltargets")) {
      do {
        label.targets.push_back(lexer_.expect(TokenKind::Name, "a target"));
      } while (lexer_.accept(","));
      lexer_.expect(";");
    }
    if (!body_.scopes[scope].labels.emplace(name.text, std::move(label)).second) {
      lexer_.fail_at(name.line, fmt::format("the label '{}' is defined twice", name.text));
    }
  }

  /// Parses comma-separated operands and the `close` token after them.
  std::vector<Operand> parse_operands(std::string_view close, int depth) {
    lexer_.check_depth(depth);
    std::vector<Operand> operands;
    if (!lexer_.at(close)) {
      operands.reserve(4);
      do {
        operands.push_back(parse_operand(depth));
        if (lexer_.accept("|")) {
          Operand pair{.kind = Kind::Pair, .items = {operands.back(), parse_operand(depth)}};
          operands.back() = std::move(pair);
        }
      } while (lexer_.accept(","));
    }
    lexer_.expect(close);
    return operands;
  }

  bool at_name() const { return lexer_.at(TokenKind::Name) && !lexer_.at("WARP_SZ"); }

  Operand parse_operand(int depth) {
    if (at_name()) {
      return parse_name(depth);
    }
    if (lexer_.accept("[")) {
      return parse_address(depth);
    }
    if (lexer_.accept("{")) {
      return {.kind = Kind::Vector, .items = parse_operands("}", depth + 1)};
    }
    if (is_call_ && lexer_.accept("(")) {
      return {.kind = Kind::List, .items = parse_operands(")", depth + 1)};
    }
    const std::string_view sign = lexer_.at("!") || lexer_.at("-") ? lexer_.next().text : "";
    if (!sign.empty() && at_name()) {
      Operand operand = parse_name(depth);
      operand.negated = true;
      return operand;
    }
    const Constant value =
        sign.empty() ? parse_constant(lexer_) : parse_constant_after(lexer_, sign);
    return {.kind = value.kind, .value = value.bits};
  }

  Operand parse_name(int depth) {
    Operand operand{.kind = Kind::Name, .name = lexer_.next().text};
    if (operand.name == "_") {
      operand.kind = Kind::Sink;
    } else if (lexer_.at(TokenKind::Directive)) {
      operand.component = lexer_.next().text.substr(1);
    } else if (lexer_.accept("[")) {
      operand.kind = Kind::Element;
      operand.items = parse_operands("]", depth + 1);
    } else {
      operand.value = parse_offset(lexer_);
    }
    return operand;
  }

  Operand parse_address(int depth) {
    Operand operand{.kind = Kind::Address};
    if (at_name()) {
      operand.name = lexer_.next().text;
      operand.value = parse_offset(lexer_);
    } else {
      operand.value = parse_integer(lexer_);
    }
    if (lexer_.accept(",")) {
      operand.items = parse_operands("]", depth + 1);
    } else {
      lexer_.expect("]");
    }
    if (lexer_.at(".unified")) {
      operand.component = lexer_.next().text.substr(1);
    }
    return operand;
  }

  Lexer& lexer_;
  std::map<std::uint64_t, std::string>& files_;
  Body body_;
  std::optional<std::uint32_t> location_;
  std::map<Position, std::uint32_t> latest_location_;
  bool is_call_ = false;  // Outside a call, a parenthesis starts a constant expression.
};

}  // namespace

Body read_body(Lexer& lexer, const Function& function,
               std::map<std::uint64_t, std::string>& files) {
  return BodyParser(lexer, files).parse(function);
}

void read_file_directive(Lexer& lexer, std::map<std::uint64_t, std::string>& files) {
  const std::uint64_t number = parse_count(lexer, "a file number");
  std::string name = unquote(lexer.expect(TokenKind::String, "a file name"));
  // Clang gives a folder and then a name.
  if (lexer.at(TokenKind::String)) {
    const std::string last = unquote(lexer.next().text);
    name = last.starts_with('/') || name.empty() ? last : name + "/" + last;
  }
  while (lexer.accept(",")) {
    parse_literal(lexer);
  }
  files[number] = escape_line_breaks(name);
}

}  // namespace ptxstep::ptx
