#include "investigate/step/source/equivalence.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "investigate/step/source/renames.hpp"

namespace ptxstep {
namespace {

using TokenSpan = std::span<const SourceToken>;

std::uint64_t hash_in_order(std::string_view what, std::uint64_t x = 0, std::uint64_t y = 0) {
  return std::hash<std::string>{}(std::string(what) + ' ' + std::to_string(x) + ' ' +
                                  std::to_string(y));
}

/// Returns a binary operator's precedence, where 0 is the lowest, or nothing for any other token.
std::optional<std::size_t> binding_level_of(std::string_view text, bool is_python) {
  static const std::vector<std::string_view> of_cuda{
      " ; ", " , ", " = += -= *= /= ", " ? : ",       " || ",    " && ",  " | ",
      " ^ ", " & ", " == != ",         " < > <= >= ", " << >> ", " + - ", " * / % "};
  static const std::vector<std::string_view> of_python{" ; ",
                                                       " , ",
                                                       " = += -= *= /= ",
                                                       " : ",
                                                       " if else ",
                                                       " or ",
                                                       " and ",
                                                       " in < > <= >= == != ",
                                                       " | ",
                                                       " ^ ",
                                                       " & ",
                                                       " << >> ",
                                                       " + - ",
                                                       " * / // % @ "};
  const std::vector<std::string_view>& levels = is_python ? of_python : of_cuda;
  const std::string word = ' ' + std::string(text) + ' ';
  const auto found =
      std::ranges::find_if(levels, [&](std::string_view level) { return contains(level, word); });
  return found != levels.end() ? std::optional<std::size_t>(found - levels.begin()) : std::nullopt;
}

std::uint64_t apply_operator(std::string_view op, std::uint64_t x, std::uint64_t y) {
  if (op == "+" || op == "-") {
    return op == "+" ? x + y : x - y;
  }
  if (op == "*") {
    return x * y;
  }
  if (is_among(op, {"+=", "-=", "*=", "/="})) {
    return hash_in_order("=", x, apply_operator(op.substr(0, 1), x, y));
  }
  if (op == ">" || op == ">=") {
    return hash_in_order(op == ">" ? "<" : "<=", y, x);
  }
  return is_among(op, {"&", "|", "^", "==", "!="})
             ? hash_in_order(op, std::min(x, y), std::max(x, y))
             : hash_in_order(op, x, y);
}

/// Polynomial identity testing: evaluates a statement modulo 2^64, with an arbitrary value for each
/// name, and an arbitrary function for every operation except sums and products.
class Fingerprinter {
 public:
  /// A name that is assigned once and does not occur in `others` is replaced by its expression.
  Fingerprinter(const Statements& statements, const Statements& others) {
    const std::set<std::string> known = names_in(others);
    std::map<std::string, std::size_t> writes;
    for (const Statement& statement : statements) {
      for (const std::string& name : statement.written_names()) {
        writes[name] += statement.assignment() != statement.tokens.size() ? 1 : 0;
      }
    }
    for (const Statement& statement : statements) {
      const std::size_t at = statement.assignment();
      const TokenSpan tokens = statement.tokens;
      if (at != 0 && at < tokens.size() && tokens[at].text == "=" && tokens[at - 1].is_name() &&
          !known.contains(tokens[at - 1].text) && writes[tokens[at - 1].text] == 1) {
        is_python_ = statement.is_python;
        temporaries_[tokens[at - 1].text] = evaluate(tokens.subspan(at + 1));
        definitions_.insert(&statement);
      }
    }
  }

  bool defines_temporary(const Statement& statement) const {
    return definitions_.contains(&statement);
  }

  std::uint64_t of(const Statement& statement) {
    is_python_ = statement.is_python;
    return evaluate(statement.tokens, true);
  }

 private:
  std::uint64_t value_of(const SourceToken& token) const {
    double number = 0;
    const char* const end = token.text.data() + token.text.size();
    // In C++, 2.0 and 2 divide differently.
    if (token.is_number() && (is_python_ || parse_unsigned(token.text)) &&
        std::from_chars(token.text.data(), end, number).ptr == end && number < 0x1p53) {
      return number == std::floor(number) ? static_cast<std::uint64_t>(number)
                                          : hash_in_order("", std::bit_cast<std::uint64_t>(number));
    }
    const auto temporary = temporaries_.find(token.text);
    return temporary != temporaries_.end() ? temporary->second : hash_in_order(token.text);
  }

  /// Returns the position of the last operator of lowest precedence outside brackets.
  std::optional<std::size_t> main_operator(TokenSpan tokens) const {
    std::optional<std::size_t> found;
    std::size_t loosest = SIZE_MAX;
    int brackets = 0;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      brackets += nesting_of(tokens[i]);
      const auto level =
          brackets == 0 ? binding_level_of(tokens[i].text, is_python_) : std::nullopt;
      if (level && *level <= loosest && i != 0 &&
          !binding_level_of(tokens[i - 1].text, is_python_)) {
        found = i;
        loosest = *level;
      }
    }
    return found;
  }

  /// As a whole statement, `++i` and `i++` both count as `i += 1`, since the value is unused.
  std::uint64_t evaluate(TokenSpan tokens, bool is_statement = false) const {
    constexpr std::size_t max_tokens = 512;
    if (tokens.empty() || tokens.size() > max_tokens) {
      std::uint64_t hash = 1;
      for (const SourceToken& token : tokens) {
        hash = hash_in_order(token.text, hash);
      }
      return hash_in_order("", hash);
    }
    if (tokens.back().text == ";") {
      return evaluate(tokens.first(tokens.size() - 1), is_statement);
    }
    if (const auto at = main_operator(tokens)) {
      return apply_operator(tokens[*at].text, evaluate(tokens.first(*at)),
                            evaluate(tokens.subspan(*at + 1), tokens[*at].text == ";"));
    }
    if (is_statement && !is_python_ && tokens.size() == 2) {
      const bool is_prefix = !tokens[0].is_name();
      const std::string& op = tokens[is_prefix ? 0 : 1].text;
      if (is_among(op, {"++", "--"})) {
        return apply_operator(op == "++" ? "+=" : "-=", value_of(tokens[is_prefix ? 1 : 0]), 1);
      }
    }
    if (tokens.front().text == "-") {
      return 0 - evaluate(tokens.subspan(1));
    }
    return evaluate_postfix(tokens);
  }

  std::uint64_t evaluate_postfix(TokenSpan tokens) const {
    std::size_t last = tokens.size() - 1;
    for (int brackets = nesting_of(tokens[last]); brackets < 0 && last != 0;) {
      brackets += nesting_of(tokens[--last]);
    }
    const bool is_bracket = last + 1 != tokens.size();
    const std::uint64_t value = is_bracket
                                    ? evaluate(tokens.subspan(last + 1, tokens.size() - last - 2))
                                    : value_of(tokens[last]);
    return last == 0 && (!is_bracket || tokens[0].text == "(")
               ? value
               : hash_in_order(is_bracket ? tokens[last].text : "", evaluate(tokens.first(last)),
                               value);
  }

  bool is_python_ = false;
  std::map<std::string, std::uint64_t> temporaries_;
  std::set<const Statement*> definitions_;
};

bool may_depend(const Statement& x, const Statement& y) {
  const auto affects = [](const Statement& writer, const Statement& reader) {
    const std::set<std::string> read = reader.names();
    return writer.assignment() == writer.tokens.size() ||
           std::ranges::any_of(writer.written_names(),
                               [&](const std::string& name) { return read.contains(name); });
  };
  return affects(x, y) || affects(y, x);
}

/// Whether both versions of the statement have the same tokens, among those that `counts` accepts.
/// `counts` gets a span that starts at the token.
bool keeps_tokens(const SourceDiff& diff, const SourceChange& change, bool (*counts)(TokenSpan)) {
  const auto counted_in = [&](const Statements& statements, std::optional<std::size_t> index) {
    std::multiset<std::string> found;
    for (TokenSpan rest = index ? TokenSpan(statements[*index].tokens) : TokenSpan(); !rest.empty();
         rest = rest.subspan(1)) {
      if (counts(rest)) {
        found.insert(rest[0].text);
      }
    }
    return found;
  };
  return counted_in(diff.a(), change.a) == counted_in(diff.b(), change.b);
}

}  // namespace

std::set<std::size_t> substantive_changes(const SourceDiff& diff) {
  Fingerprinter of_a(diff.a(), diff.b());
  Fingerprinter of_b(diff.b(), diff.a());
  std::set<std::size_t> substantive;
  for (std::size_t i = 0; i < diff.changes().size(); ++i) {
    const SourceChange& change = diff.changes()[i];
    const Statement* const a = change.a ? &diff.a()[*change.a] : nullptr;
    const Statement* const b = change.b ? &diff.b()[*change.b] : nullptr;
    bool is_harmless = (a == nullptr || of_a.defines_temporary(*a)) &&
                       (b == nullptr || of_b.defines_temporary(*b));
    if (!is_harmless && a != nullptr && b != nullptr) {
      is_harmless = a->depth == b->depth && of_a.of(*a) == of_b.of(*b) &&
                    std::ranges::none_of(diff.passed_by(change), [&](const Statement* passed) {
                      return may_depend(*a, *passed);
                    });
    }
    if (!is_harmless) {
      substantive.insert(i);
    }
  }
  return substantive;
}

bool keeps_numbers(const SourceDiff& diff, const SourceChange& change) {
  return keeps_tokens(diff, change, [](TokenSpan rest) { return rest[0].is_number(); });
}

bool changes_only_calls(const SourceDiff& diff, const SourceChange& change) {
  return keeps_tokens(diff, change, [](TokenSpan rest) {
    const bool is_called = rest[0].is_name() && rest.size() > 1 && rest[1].text == "(";
    return !is_called && !is_among(rest[0].text, {"(", ")", ",", "/"});
  });
}

}  // namespace ptxstep
