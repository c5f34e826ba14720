#include "harness/launch/reachable_symbols.hpp"

#include "ptx/syntax/lexer.hpp"

namespace ptxstep {
namespace {

class SymbolWalk {
 public:
  explicit SymbolWalk(const ptx::Module& module) : module_(module) {}

  std::set<std::string_view> from(const std::vector<std::string_view>& roots) {
    for (const std::string_view root : roots) {
      reach(root);
    }
    while (!waiting_.empty()) {
      const std::string_view name = waiting_.back();
      waiting_.pop_back();
      if (const ptx::Variable* variable = module_.find_variable(name)) {
        for (const ptx::AddressInitializer& address : variable->addresses) {
          reach(address.symbol);
        }
      } else {
        follow(*module_.find_function(name));
      }
    }
    return std::move(reached_);
  }

 private:
  void reach(std::string_view name) {
    for (const auto* symbols : {&module_.variable_indices, &module_.function_indices}) {
      if (const auto found = symbols->find(name);
          found != symbols->end() && reached_.insert(found->first).second) {
        waiting_.push_back(found->first);
      }
    }
  }

  void follow(const ptx::Function& function) {
    // The function may have been reached through an alias, so add its own name too.
    reach(function.name);
    ptx::Lexer lexer(function.body_text, module_.file_name, function.body_line);
    while (!lexer.at(ptx::TokenKind::End)) {
      const ptx::Token token = lexer.next();
      if (token.kind == ptx::TokenKind::Name) {
        reach(token.text);
      } else if (token.text == ".callprototype" && !std::exchange(calls_pointers_, true)) {
        reach_every_callable();
      }
    }
  }

  void reach_every_callable() {
    for (const ptx::Function& function : module_.functions) {
      if (!function.is_kernel) {
        reach(function.name);
      }
    }
  }

  const ptx::Module& module_;
  std::set<std::string_view> reached_;
  std::vector<std::string_view> waiting_;
  bool calls_pointers_ = false;
};

}  // namespace

std::set<std::string_view> reachable_symbols(const ptx::Module& module,
                                             const std::vector<std::string_view>& roots) {
  return SymbolWalk(module).from(roots);
}

}  // namespace ptxstep
