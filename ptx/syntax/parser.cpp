#include "ptx/syntax/parser.hpp"

#include "base/text.hpp"
#include "ptx/syntax/body_parser.hpp"
#include "ptx/syntax/constant.hpp"
#include "ptx/syntax/declaration.hpp"

namespace ptxstep::ptx {
namespace {

void parse_version(Lexer& lexer, Header& header) {
  lexer.expect(".version");
  const auto parts = split(lexer.peek().text, '.');
  const auto major = parse_unsigned(parts.front());
  const auto minor = parse_unsigned(parts.back());
  if (parts.size() != 2 || !major || !minor || *major > 999 || *minor > 999) {
    lexer.fail_expected("a version such as 8.0");
  }
  header.version_major = static_cast<int>(*major);
  header.version_minor = static_cast<int>(*minor);
  lexer.next();
}

void parse_target(Lexer& lexer, Header& header) {
  const std::uint32_t line = lexer.expect(".target").line;
  do {
    const std::string_view name = lexer.expect(TokenKind::Name, "a target such as sm_90");
    if (name.starts_with("sm_") || name.starts_with("compute_")) {
      header.target = name;
    }
    header.is_debug = header.is_debug || name == "debug";
  } while (lexer.accept(","));
  if (header.architecture() <= 0) {
    lexer.fail_at(line, ".target names no architecture such as sm_90");
  }
}

Dim3 parse_extent(Lexer& lexer) {
  const auto next = [&] { return static_cast<std::uint32_t>(parse_count(lexer, "a size", mib)); };
  Dim3 extent;
  extent.x = next();
  extent.y = lexer.accept(",") ? next() : 1;
  extent.z = lexer.accept(",") ? next() : 1;
  return extent;
}

class ModuleParser {
 public:
  explicit ModuleParser(Module& module) : module_(module), lexer_(*module.text, module.file_name) {}

  void parse() {
    parse_version(lexer_, module_);
    parse_target(lexer_, module_);
    while (!lexer_.at(TokenKind::End)) {
      parse_statement();
    }
    for (const auto& [alias, name] : aliases_) {
      const auto found = module_.function_indices.find(name.text);
      if (found == module_.function_indices.end()) {
        lexer_.fail_at(name.line, fmt::format("there is no function '{}'", name.text));
      }
      const std::size_t index = found->second;
      module_.function_indices[alias] = index;
    }
  }

 private:
  void parse_statement() {
    if (lexer_.accept(".address_size")) {
      module_.address_bits = parse_count(lexer_, "an address size", 64);
    } else if (lexer_.at(".target")) {
      parse_target(lexer_, module_);
    } else if (lexer_.accept(".file")) {
      read_file_directive(lexer_, module_.source_files);
    } else if (lexer_.accept(".section")) {
      const std::string_view name = lexer_.next().text;
      const Token first = lexer_.peek();
      skip_bracketed(lexer_, "{", "}");
      module_.sections.emplace(name, lexer_.text_since(first));
    } else if (lexer_.accept(".pragma")) {
      skip_statement(lexer_);
    } else if (lexer_.accept(".alias")) {
      const std::string_view alias = lexer_.expect(TokenKind::Name, "a name");
      lexer_.expect(",");
      aliases_.emplace_back(alias, lexer_.next());
      lexer_.expect(";");
    } else if (!lexer_.accept(";")) {
      parse_definition();
    }
  }

  void parse_definition() {
    const bool is_extern = lexer_.at(".extern");
    if (is_extern || lexer_.at(".visible") || lexer_.at(".weak") || lexer_.at(".common")) {
      lexer_.next();
    }
    if (lexer_.at(".entry") || lexer_.at(".func")) {
      parse_function();
      return;
    }
    if (!at_declaration(lexer_)) {
      lexer_.fail_expected("a kernel, a function or a variable");
    }
    for (Variable& variable : parse_declaration(lexer_)) {
      variable.is_extern = is_extern;
      add_variable(std::move(variable));
    }
  }

  void add_variable(Variable variable) {
    const auto [entry, is_new] =
        module_.variable_indices.emplace(variable.name, module_.variables.size());
    if (is_new) {
      module_.variables.push_back(std::move(variable));
    } else if (module_.variables[entry->second].is_extern) {
      module_.variables[entry->second] = std::move(variable);
    } else if (!variable.is_extern) {
      lexer_.fail_at(variable.line, fmt::format("'{}' is defined twice", variable.name));
    }
  }

  void parse_function() {
    Function function;
    function.is_kernel = lexer_.next().text == ".entry";
    if (lexer_.accept(".attribute")) {
      skip_bracketed(lexer_, "(", ")");
    }
    if (!function.is_kernel) {
      function.results = parse_parameters(lexer_);
    }
    function.name = lexer_.expect(TokenKind::Name, "the function's name");
    function.parameters = parse_parameters(lexer_);
    while (lexer_.at(TokenKind::Directive)) {
      parse_tuning(function);
    }
    if (!lexer_.accept(";")) {
      const Token first = lexer_.peek();
      read_body(lexer_, function, module_.source_files);
      function.body_text = lexer_.text_since(first);
      function.body_line = first.line;
    }
    add_function(std::move(function));
  }

  void parse_tuning(Function& function) {
    const std::string_view directive = lexer_.next().text;
    if (directive == ".reqntid") {
      function.required_block = parse_extent(lexer_);
    } else if (directive == ".maxntid") {
      function.max_threads = parse_extent(lexer_).volume();
    } else if (directive == ".reqnctapercluster") {
      function.required_cluster = parse_extent(lexer_);
    } else if (directive == ".maxnreg") {
      function.max_registers = parse_extent(lexer_).x;
    } else if (directive == ".minnctapersm") {
      function.min_resident_blocks = parse_extent(lexer_).x;
    } else if (directive == ".blocksareclusters") {
      function.blocks_are_clusters = true;
    } else if (directive == ".pragma") {
      skip_statement(lexer_);
    } else if (lexer_.at(TokenKind::Number)) {
      // The other directives only guide the compiler.
      parse_extent(lexer_);
    }
  }

  void add_function(Function function) {
    const auto [entry, is_new] =
        module_.function_indices.emplace(function.name, module_.functions.size());
    if (is_new) {
      module_.functions.push_back(std::move(function));
    } else if (!module_.functions[entry->second].is_defined()) {
      module_.functions[entry->second] = std::move(function);
    } else if (function.is_defined()) {
      lexer_.fail_at(function.body_line, fmt::format("'{}' is defined twice", function.name));
    }
  }

  Module& module_;
  Lexer lexer_;
  std::vector<std::pair<std::string_view, Token>> aliases_;
};

}  // namespace

Module parse_module(std::string text, std::string file_name) {
  // Lines and instructions are counted in 32 bits.
  if (text.size() >= 4 * gib) {
    throw InputError("{}: {} of PTX is too much", file_name, format_size(text.size()));
  }
  while (text.ends_with('\0')) {
    text.pop_back();
  }
  Module module;
  module.file_name = std::move(file_name);
  module.text = std::make_shared<const std::string>(std::move(text));
  ModuleParser(module).parse();
  return module;
}

Body parse_body(const Module& module, const Function& function) {
  Lexer lexer(function.body_text, module.file_name, function.body_line);
  std::map<std::uint64_t, std::string> known_files;
  return read_body(lexer, function, known_files);
}

bool may_call_indirectly(std::string_view text) {
  return contains(text, ".callprototype") || contains(text, ".calltargets");
}

bool may_have_instruction(std::string_view text, Category category) {
  for (std::size_t number = 0; number < static_cast<std::size_t>(Opcode::Unknown); ++number) {
    const auto opcode = static_cast<Opcode>(number);
    if (category_of(opcode) != category) {
      continue;
    }
    const std::string word = std::string(name_of(opcode)) + '.';
    for (std::size_t at = text.find(word, 1); at != std::string_view::npos;
         at = text.find(word, at + 1)) {
      if (contains(" \t\n;{", text.substr(at - 1, 1))) {
        return true;
      }
    }
  }
  return false;
}

std::optional<Header> read_header(std::string_view text) {
  try {
    Lexer lexer(text.substr(0, text.find_last_not_of('\0') + 1), "");
    Header header;
    parse_version(lexer, header);
    parse_target(lexer, header);
    return header;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace ptxstep::ptx
