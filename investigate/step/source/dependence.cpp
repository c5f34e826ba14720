#include "investigate/step/source/dependence.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

class SourceOutline {
 public:
  explicit SourceOutline(const Statements& statements) : statements_(statements) {
    std::vector<std::size_t> heads;
    for (std::size_t i = 0; i < statements.size(); ++i) {
      const Statement& statement = statements[i];
      const bool is_brace = statement.is_brace();
      const bool is_bare_body = i != 0 && !statement.is_python && statements[i - 1].is_control() &&
                                statements[i - 1].tokens.back().text != ";";
      while (!is_brace && !is_bare_body && !heads.empty() &&
             statements[heads.back()].depth >= statement.depth) {
        heads.pop_back();
      }
      heads_.push_back(heads);
      if (!is_brace) {
        heads.push_back(i);
      }
      names_.push_back(statement.names());
      written_.push_back(statement.written_names());
    }
  }

  bool affects(std::size_t cause, std::size_t effect) const {
    if (std::ranges::count(heads_[effect], cause) != 0) {
      return true;
    }
    const std::size_t function = function_of(cause);
    if (function != function_of(effect)) {
      return calls(effect, function) || calls(cause, function_of(effect)) ||
             (function == cause && !is_function(cause) && writes_for(cause, effect));
    }
    return (cause < effect || share_a_loop(cause, effect)) &&
           (writes_for(cause, effect) || leaves_early(cause) || statements_[cause].synchronises());
  }

 private:
  std::size_t function_of(std::size_t i) const { return heads_[i].empty() ? i : heads_[i].front(); }

  bool is_function(std::size_t i) const {
    return i + 1 < heads_.size() && !heads_[i + 1].empty() && heads_[i + 1].back() == i;
  }

  bool calls(std::size_t caller, std::size_t head) const {
    const std::vector<SourceToken>& tokens = statements_[head].tokens;
    // The head of a namespace or a class has no function name, and may hold any callee.
    const auto bracket = std::ranges::find(tokens, "(", &SourceToken::text);
    return is_function(head) && !heads_[caller].empty() &&
           (bracket == tokens.end() || bracket == tokens.begin() ||
            names_[caller].contains((bracket - 1)->text));
  }

  bool writes_for(std::size_t writer, std::size_t reader) const {
    return std::ranges::any_of(
        written_[writer], [&](const std::string& name) { return names_[reader].contains(name); });
  }

  bool leaves_early(std::size_t i) const {
    return names_[i].contains("return") || names_[i].contains("break") ||
           names_[i].contains("continue");
  }

  bool share_a_loop(std::size_t x, std::size_t y) const {
    return std::ranges::any_of(heads_[x], [&](std::size_t head) {
      const std::string& word = statements_[head].tokens[0].text;
      return (word == "for" || word == "while" || word == "do") &&
             std::ranges::count(heads_[y], head) != 0;
    });
  }

  const Statements& statements_;
  // The heads of the blocks around each statement, the outermost first.
  std::vector<std::vector<std::size_t>> heads_;
  std::vector<std::set<std::string>> names_;
  std::vector<std::set<std::string>> written_;
};

}  // namespace

std::set<std::size_t> statements_behind(const Statements& statements, std::set<std::size_t> slice) {
  const SourceOutline outline(statements);
  for (std::vector<std::size_t> pending(slice.begin(), slice.end()); !pending.empty();) {
    const std::size_t effect = pending.back();
    pending.pop_back();
    for (std::size_t cause = 0; cause < statements.size(); ++cause) {
      if (!slice.contains(cause) && outline.affects(cause, effect)) {
        slice.insert(cause);
        pending.push_back(cause);
      }
    }
  }
  return slice;
}

}  // namespace ptxstep
