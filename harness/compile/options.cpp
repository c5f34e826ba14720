#include "harness/compile/options.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ptxstep {
namespace {

bool is_one_of(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list, ' '), word) != 0;
}

/// The option's long name, without dashes or value.
std::string option_name(std::string_view option) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> short_names{{
      {"arch", "gpu-architecture"},
      {"G", "device-debug"},
      {"lineinfo", "generate-line-info"},
      {"Xptxas", "ptxas-options"},
      {"include", "pre-include"},
      {"w", "disable-warnings"},
      {"rdc", "relocatable-device-code"},
      {"default-device", "device-as-default-execution-space"},
      {"Ofc", "Ofast-compile"},
  }};
  option.remove_prefix(std::min(option.find_first_not_of('-'), option.size()));
  const std::string_view name = option.substr(0, option.find('='));
  const auto* found =
      std::ranges::find(short_names, name, &decltype(short_names)::value_type::first);
  return std::string(found == short_names.end() ? name : found->second);
}

std::string option_value(std::string_view option) {
  const std::size_t equals = option.find('=');
  return std::string(equals == std::string_view::npos ? "" : option.substr(equals + 1));
}

/// Writes each option as one word, however its value was attached: `-I x`, `-Ix` or "-I", "x".
std::vector<std::string> as_single_words(const std::vector<std::string>& options) {
  constexpr std::string_view takes_value =
      "I D U include-path define-macro undefine-macro pre-include ptxas-options gpu-architecture "
      "std maxrregcount";
  std::vector<std::string> words;
  for (std::size_t i = 0; i < options.size(); ++i) {
    std::string word(trim(options[i]));
    if (const std::size_t space = word.find_first_of(" ="); space != std::string::npos) {
      word[space] = '=';
    } else if (is_one_of(option_name(word), takes_value) && i + 1 < options.size()) {
      word += "=" + options[++i];
    }
    for (const auto& [letter, name] :
         {std::pair("-I", "--include-path="), std::pair("-D", "--define-macro="),
          std::pair("-U", "--undefine-macro=")}) {
      if (word.starts_with(letter)) {
        word = name + word.substr(word[2] == '=' ? 3 : 2);
      }
    }
    words.push_back(word);
  }
  return words;
}

bool is_harmless_ptxas_option(std::string_view option) {
  return option.empty() ||
         is_one_of(
             option_name(option),
             "O O0 O1 O2 O3 opt-level v verbose fmad maxrregcount dlcm dscm def-load-cache "
             "def-store-cache warn-spills warn-lmem-usage disable-warnings "
             "disable-optimizer-constants allow-expensive-optimizations compile-as-tools-patch");
}

}  // namespace

void SortedOptions::apply_to(Source& source) const {
  merge_options(source.options, passed_on);
  for (const auto& [name, value] : defines) {
    if (value) {
      source.defines[name] = *value;
    } else if (source.defines.erase(name) == 0) {
      source.options.push_back("--undefine-macro=" + name);
    }
  }
}

SortedOptions sort_options(const std::vector<std::string>& options, const fs::path& folder) {
  SortedOptions sorted;
  for (const std::string& option : as_single_words(options)) {
    const std::string name = option_name(option);
    if (name == "include-path") {
      sorted.include_folders.push_back(folder / option_value(option));
    } else if (name == "define-macro") {
      const std::string definition = option_value(option);
      const std::string macro(trim(split(definition, '=').front()));
      if (macro.empty()) {
        throw InputError("-D {}: expected NAME or NAME=VALUE", definition);
      }
      sorted.defines[macro] = contains(definition, "=") ? option_value(definition) : "1";
    } else if (name == "undefine-macro") {
      sorted.defines[option_value(option)] = std::nullopt;
    } else if (name == "pre-include") {
      sorted.pre_includes.push_back(option_value(option));
    } else if (!option.empty()) {
      merge_options(sorted.passed_on, {option});
    }
  }
  return sorted;
}

void merge_options(std::vector<std::string>& options, const std::vector<std::string>& added) {
  constexpr std::string_view repeatable =
      "ptxas-options undefine-macro pre-include diag-error diag-suppress diag-warn";
  for (const std::string& option : added) {
    if (!is_one_of(option_name(option), repeatable)) {
      remove_option(options, option_name(option));
    }
    options.push_back(option);
  }
}

bool has_option(const std::vector<std::string>& options, std::string_view name) {
  return std::ranges::count(options, name, option_name) != 0;
}

std::optional<std::string> find_option(const std::vector<std::string>& options,
                                       std::string_view name) {
  const auto found = std::ranges::find(options, name, option_name);
  return found == options.end() ? std::nullopt : std::optional(option_value(*found));
}

void remove_option(std::vector<std::string>& options, std::string_view name) {
  std::erase_if(options, [&](const std::string& option) { return option_name(option) == name; });
}

bool forbids_contraction(const Code& code) {
  const auto fmad = code.source ? find_option(code.source->options, "fmad") : std::nullopt;
  return fmad && is_one_of(to_lower(*fmad), "false 0");
}

bool touches_no_files(const std::string& option) {
  constexpr std::string_view harmless =
      "gpu-architecture device-debug generate-line-info dopt Ofast-compile maxrregcount ftz "
      "prec-sqrt prec-div fmad use_fast_math extra-device-vectorization modify-stack-limit "
      "jump-table-density jtd device-stack-protector undefine-macro std builtin-move-forward "
      "builtin-initializer-list disable-warnings restrict device-as-default-execution-space "
      "device-int128 device-float128 diag-error diag-suppress diag-warn brief-diagnostics minimal "
      "relocatable-device-code extensible-whole-program ewp split-compile no-cache pre-include";
  std::string value = option_value(option);
  std::ranges::replace(value, ' ', ',');
  return option_name(option) == "ptxas-options"
             ? std::ranges::all_of(split(value, ','), is_harmless_ptxas_option)
             : is_one_of(option_name(option), harmless) && !contains(option, " ");
}

void check_options_touch_no_files(const std::vector<std::string>& options) {
  for (const std::string& option : options) {
    if (!touches_no_files(option)) {
      throw InputError(
          "the snapshot's compiler option '{}' might read or write this machine's files, so it is "
          "refused; give the source with --with instead",
          option);
    }
  }
}

}  // namespace ptxstep
