#include "investigate/step/source/renames.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "investigate/step/source/subsequence.hpp"

namespace ptxstep {
namespace {

/// Whether token `i` is certainly being declared, as in `float x`, `#define X` or a Python binding.
bool surely_declares(const Statement& statement, std::size_t i) {
  const std::vector<SourceToken>& tokens = statement.tokens;
  const std::string_view before = i != 0 ? std::string_view(tokens[i - 1].text) : "";
  if (statement.is_python) {
    return is_among(before, {"def", "for"}) ||
           (tokens[0].text == "def" && is_among(before, {"(", ","})) ||
           (statement.assignment() != tokens.size() && i < statement.assignment() && before != ".");
  }
  if (statement.is_directive()) {
    const auto closer = std::ranges::find(tokens, ")", &SourceToken::text);
    const bool is_parameter = tokens.size() > 3 && tokens[3].text == "(" &&
                              !tokens[3].follows_space && &tokens[i] < std::to_address(closer);
    return i >= 2 && tokens[1].text == "define" && (i == 2 || is_parameter);
  }
  const bool is_followed_by_name = i + 1 < tokens.size() && tokens[i + 1].is_name();
  return i != 0 && tokens[i - 1].is_name() && !is_among(before, {"return", "case", "const"}) &&
         !is_followed_by_name && !tokens[i].text.starts_with("__");
}

/// Whether token `i` looks declared, as in `float* x` or `int i, j`. It may be in an expression.
bool may_declare(const Statement& statement, std::size_t i) {
  const std::vector<SourceToken>& tokens = statement.tokens;
  return !statement.is_python && i != 0 && i + 1 < tokens.size() &&
         is_among(tokens[i - 1].text, {"*", "&", ">", ","}) &&
         is_among(tokens[i + 1].text, {"=", ",", ")", "[", ";"}) &&
         (i < statement.assignment() || tokens[i + 1].text == "=");
}

/// A library's functions and members are not declared here, so they never count as renamed.
std::set<std::string> declared_names(const Statements& statements) {
  std::set<std::string> declared;
  for (const Statement& statement : statements) {
    for (std::size_t i = 0; i < statement.tokens.size(); ++i) {
      if (statement.tokens[i].is_name() &&
          (surely_declares(statement, i) || may_declare(statement, i))) {
        declared.insert(statement.tokens[i].text);
      }
    }
  }
  return declared;
}

std::vector<std::string> keys_without(const Statements& statements,
                                      const std::set<std::string>& names) {
  std::vector<std::string> keys;
  for (Statement statement : statements) {
    for (SourceToken& token : statement.tokens) {
      token.text = names.contains(token.text) ? "$" : token.text;
    }
    keys.push_back(statement.key());
  }
  return keys;
}

using NamePair = std::pair<std::string, std::string>;  ///< The new name, and the old one.
using TokenBag = std::multiset<std::string>;

/// Counts how often each name of `b` stands where a name of `a` did, in statements that differ only
/// in `names`.
std::map<NamePair, double> vote_on_renames(const Statements& a, const Statements& b,
                                           const std::set<std::string>& names) {
  std::map<NamePair, double> votes;
  for (const auto& [i, j] : common_subsequence(keys_without(a, names), keys_without(b, names))) {
    for (std::size_t at = 0; at < a[i].tokens.size(); ++at) {
      ++votes[{b[j].tokens[at].text, a[i].tokens[at].text}];
    }
  }
  return votes;
}

/// Returns for each of `names` the tokens of the statements that use it, tagged by read or write.
std::map<std::string, TokenBag> contexts_of(const Statements& statements,
                                            const std::set<std::string>& names) {
  std::map<std::string, TokenBag> contexts;
  for (const Statement& statement : statements) {
    for (const std::string& name : statement.names()) {
      if (!names.contains(name)) {
        continue;
      }
      const std::string role = statement.written_names().contains(name) ? "written " : "read ";
      for (const SourceToken& token : statement.tokens) {
        contexts[name].insert(role + (names.contains(token.text) ? "$" : token.text));
      }
    }
  }
  return contexts;
}

double jaccard_index(const TokenBag& x, const TokenBag& y) {
  std::vector<std::string> both;
  std::ranges::set_intersection(x, y, std::back_inserter(both));
  return static_cast<double>(both.size()) / static_cast<double>(x.size() + y.size() - both.size());
}

/// Whether one function uses both names, in which case neither is a rename of the other.
bool share_a_function(const Statements& statements, const std::string& x, const std::string& y) {
  bool has_x = false;
  bool has_y = false;
  for (std::size_t at = 0; at < statements.size(); ++at) {
    const Statement& statement = statements[at];
    const bool is_head = at + 1 < statements.size() && statements[at + 1].is("{") &&
                         !statement.is_control() && statement.tokens.back().text == ")";
    if (is_head || (statement.depth == 0 && !statement.is("{"))) {
      has_x = has_y = false;
    }
    for (std::size_t i = 0; i < statement.tokens.size(); ++i) {
      const bool is_member = i != 0 && statement.tokens[i - 1].text == ".";
      has_x = has_x || (!is_member && statement.tokens[i].text == x);
      has_y = has_y || (!is_member && statement.tokens[i].text == y);
    }
    if (has_x && has_y) {
      return true;
    }
  }
  return false;
}

void replace_name(Statements& statements, const std::string& from, const std::string& to) {
  for (Statement& statement : statements) {
    for (SourceToken& token : statement.tokens) {
      token.text = token.text == from ? to : token.text;
    }
  }
}

}  // namespace

std::set<std::string> names_in(const Statements& statements) {
  std::set<std::string> names;
  for (const Statement& statement : statements) {
    names.merge(statement.names());
  }
  return names;
}

void undo_renames(const Statements& a, Statements& b, std::string_view symbol) {
  const std::set<std::string> in_a = names_in(a);
  const std::set<std::string> old_names = declared_names(a);
  std::set<std::string> new_names = declared_names(b);
  std::erase_if(new_names, [&](const std::string& name) {
    return in_a.contains(name) || name == symbol ||
           contains(symbol, std::to_string(name.size()) + name);
  });
  if (new_names.empty()) {
    return;
  }
  std::set<std::string> either = old_names;
  either.insert(new_names.begin(), new_names.end());
  std::map<NamePair, double> votes = vote_on_renames(a, b, either);
  // A statement may also have been rewritten or moved, so names in similar contexts get votes too.
  std::set<std::string> come_or_gone = new_names;
  std::ranges::set_difference(old_names, names_in(b),
                              std::inserter(come_or_gone, come_or_gone.end()));
  const auto old_contexts = contexts_of(a, come_or_gone);
  for (const auto& [name, context] : contexts_of(b, come_or_gone)) {
    for (const auto& [old, old_context] : old_contexts) {
      votes[{name, old}] += 4 * jaccard_index(context, old_context);
    }
  }
  std::multimap<double, NamePair, std::greater<>> ranked;
  for (const auto& [names, count] : votes) {
    if (count >= 1 && new_names.contains(names.first) && old_names.contains(names.second)) {
      ranked.emplace(count, names);
    }
  }
  for (const auto& [count, names] : ranked) {
    if (new_names.contains(names.first) && !share_a_function(b, names.first, names.second)) {
      replace_name(b, names.first, names.second);
      new_names.erase(names.first);
    }
  }
}

}  // namespace ptxstep
