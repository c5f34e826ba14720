#include "ptx/syntax/declaration.hpp"

#include <algorithm>
#include <bit>

#include "ptx/syntax/constant.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::uint64_t largest_variable = 1024 * gib;

/// Reads an initialiser into its variable.
class InitializerParser {
 public:
  /// `strides[n]` is the size of what n pairs of braces enclose; the last is that of one value.
  InitializerParser(Lexer& lexer, Variable& variable, std::vector<std::uint64_t> strides)
      : lexer_(lexer), variable_(variable), strides_(std::move(strides)), first_(lexer.peek()) {}

  /// Returns the offset after the last item.
  std::uint64_t parse(std::size_t level, std::uint64_t start) {
    if (level + 1 == strides_.size()) {
      parse_value(start);
      return start + strides_.back();
    }
    lexer_.expect("{");
    std::uint64_t offset = start;
    while (!lexer_.accept("}")) {
      if (offset != start) {
        lexer_.expect(",");
      }
      const std::size_t inner = lexer_.at("{") ? level + 1 : strides_.size() - 1;
      if (!fits_within(offset - start, strides_[inner], strides_[level])) {
        lexer_.fail(fmt::format("too many values for '{}'", variable_.name));
      }
      parse(inner, offset);
      offset += strides_[inner];
    }
    return offset;
  }

 private:
  bool at_symbol() const { return lexer_.at(TokenKind::Name) && !lexer_.at("WARP_SZ"); }

  void parse_value(std::uint64_t offset) {
    if (at_symbol()) {
      parse_address(offset, 0);
      return;
    }
    if (!lexer_.at(TokenKind::Number)) {
      write(offset, parse_constant(lexer_));
      return;
    }
    const Constant first = parse_literal(lexer_);
    if (lexer_.accept("(")) {
      parse_masked(offset, first.bits);
      lexer_.expect(")");
    } else {
      write(offset, parse_constant_after(lexer_, first));
    }
  }

  /// `0xFF00(value)` picks one byte.
  void parse_masked(std::uint64_t offset, std::uint64_t mask) {
    const auto shift = static_cast<std::uint32_t>(std::countr_zero(mask)) % 64;
    if (shift % 8 != 0 || mask >> shift != 0xFF) {
      lexer_.fail("a mask must pick one byte");
    }
    if (at_symbol()) {
      parse_address(offset, shift / 8);
      variable_.addresses.back().size = 1;
    } else {
      write(offset, {.bits = (parse_integer(lexer_) & mask) >> shift});
    }
  }

  void parse_address(std::uint64_t offset, std::uint32_t first_byte) {
    AddressInitializer address{offset, width_of(variable_.type), first_byte, lexer_.next().text};
    if (address.symbol == "generic" && lexer_.accept("(")) {
      address.is_generic = true;
      address.symbol = lexer_.expect(TokenKind::Name, "a variable");
      lexer_.expect(")");
    }
    address.addend = static_cast<std::int64_t>(parse_offset(lexer_));
    write(offset, {});
    variable_.addresses.push_back(address);
  }

  void write(std::uint64_t offset, const Constant& value) {
    const auto bits = constant_bits(value, variable_.type);
    const std::uint32_t width = width_of(variable_.type);
    if (!bits || width > sizeof(*bits)) {
      lexer_.fail(fmt::format("this is no value of type .{}", name_of(variable_.type)));
    }
    // Short rows are padded with zeros, so a little text could otherwise allocate unbounded memory.
    constexpr std::uint64_t max_bytes_per_character = 1024;
    if (offset > max_bytes_per_character * lexer_.text_since(first_).size()) {
      lexer_.fail(fmt::format("the initialiser of '{}' is too sparse", variable_.name));
    }
    variable_.initial.resize(offset + width);
    std::memcpy(&variable_.initial[offset], &*bits, width);
  }

  Lexer& lexer_;
  Variable& variable_;
  std::vector<std::uint64_t> strides_;
  Token first_;
};

std::uint32_t parse_alignment(Lexer& lexer) {
  const std::uint64_t alignment = parse_count(lexer, "an alignment", 16 * mib);
  if (!std::has_single_bit(alignment)) {
    lexer.fail("an alignment must be a power of two");
  }
  return static_cast<std::uint32_t>(alignment);
}

/// Parses the part of a declaration that comes before its names.
Variable parse_qualifiers(Lexer& lexer) {
  if (!at_declaration(lexer)) {
    lexer.fail_expected("a state space such as .param");
  }
  Variable variable;
  variable.line = lexer.peek().line;
  variable.space = parse_space(lexer.next().text.substr(1)).value_or(Space::Global);
  std::optional<Type> type;
  std::optional<std::uint32_t> alignment;
  while (lexer.at(TokenKind::Directive)) {
    const std::string_view word = lexer.next().text.substr(1);
    if (word == "align") {
      // After .ptr, the alignment and the space are those of what is pointed to.
      const std::uint32_t stated = parse_alignment(lexer);
      alignment = variable.is_pointer ? alignment : stated;
    } else if (word == "ptr") {
      variable.is_pointer = true;
    } else if (word == "attribute") {
      skip_bracketed(lexer, "(", ")");
    } else if (word == "v2" || word == "v4" || word == "v8") {
      variable.vector_width = static_cast<std::uint32_t>(word[1] - '0');
    } else if (const auto named = parse_type(word); named && !type) {
      type = named;
    } else if (variable.is_pointer && parse_space(word)) {
      variable.points_to_constants = word == "const";
    } else {
      lexer.fail(fmt::format("unexpected '.{}' in a declaration", word));
    }
  }
  if (!type) {
    lexer.fail_expected("a type");
  }
  variable.type = *type;
  variable.size = std::uint64_t{width_of(*type)} * variable.vector_width;
  variable.alignment = std::max(alignment.value_or(1), static_cast<std::uint32_t>(variable.size));
  return variable;
}

/// Reads the array dimensions and returns the strides, outermost first.
std::vector<std::uint64_t> parse_dimensions(Lexer& lexer, Variable& variable) {
  std::vector<std::uint64_t> lengths;
  while (lexer.accept("[")) {
    lengths.push_back(lexer.at("]") ? 0 : parse_integer(lexer));
    lexer.check_depth(static_cast<int>(lengths.size()));
    if (lengths.back() == 0 && lengths.size() > 1) {
      lexer.fail("only the first dimension of an array may be left open");
    }
    lexer.expect("]");
    variable.is_array = true;
  }
  if (variable.vector_width > 1) {
    lengths.push_back(variable.vector_width);
  }
  std::vector<std::uint64_t> strides(lengths.size() + 1, width_of(variable.type));
  for (std::size_t i = lengths.size(); i-- > 0;) {
    if (lengths[i] > largest_variable / strides[i + 1]) {
      lexer.fail(fmt::format("'{}' is too large", variable.name));
    }
    strides[i] = lengths[i] * strides[i + 1];
  }
  variable.size = strides[0];
  return strides;
}

Variable parse_declarator(Lexer& lexer, Variable variable) {
  variable.name = lexer.expect(TokenKind::Name, "a name");
  if (lexer.accept("<")) {
    variable.name_count = parse_count(lexer, "a register count");
    lexer.expect(">");
  }
  std::vector<std::uint64_t> strides = parse_dimensions(lexer, variable);
  if (!lexer.accept("=")) {
    return variable;
  }
  if (variable.type == Type::Opaque) {
    skip_bracketed(lexer, "{", "}");
    return variable;
  }
  if (variable.space != Space::Global && variable.space != Space::Constant) {
    lexer.fail("only .global and .const variables can have an initialiser");
  }
  const bool is_open = variable.size == 0;
  strides[0] = is_open ? largest_variable : strides[0];
  const std::uint64_t end = InitializerParser(lexer, variable, strides).parse(0, 0);
  variable.size = is_open ? align_up(end, strides[1]) : variable.size;
  return variable;
}

}  // namespace

bool at_declaration(const Lexer& lexer) {
  return lexer.at(TokenKind::Directive) &&
         (parse_space(lexer.peek().text.substr(1)) || lexer.at(".tex"));
}

std::vector<Variable> parse_declaration(Lexer& lexer) {
  const Variable qualifiers = parse_qualifiers(lexer);
  std::vector<Variable> variables;
  do {
    variables.push_back(parse_declarator(lexer, qualifiers));
  } while (lexer.accept(","));
  lexer.expect(";");
  return variables;
}

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(")) {
    return parameters;
  }
  std::uint64_t total = 0;
  while (!lexer.accept(")")) {
    if (!parameters.empty()) {
      lexer.expect(",");
    }
    const Variable& parameter =
        parameters.emplace_back(parse_declarator(lexer, parse_qualifiers(lexer)));
    if (parameter.name_count ||
        (parameter.space != Space::Parameter && parameter.space != Space::Register)) {
      lexer.fail("a parameter must be one .param or .reg variable");
    }
    total = align_up(total, parameter.alignment) + parameter.size;
    if (total > 16 * mib) {
      lexer.fail("the parameters are too large");
    }
  }
  return parameters;
}

void skip_bracketed(Lexer& lexer, std::string_view open, std::string_view close) {
  const std::uint32_t line = lexer.expect(open).line;
  for (std::size_t depth = 1; depth > 0; lexer.next()) {
    if (lexer.at(TokenKind::End)) {
      lexer.fail_at(line, fmt::format("this '{}' is never closed", open));
    }
    depth += lexer.at(open) ? 1 : 0;
    depth -= lexer.at(close) ? 1 : 0;
  }
}

void skip_statement(Lexer& lexer) {
  while (!lexer.at(";") && !lexer.at(TokenKind::End)) {
    lexer.next();
  }
  lexer.expect(";");
}

}  // namespace ptxstep::ptx
