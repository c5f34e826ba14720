#include "cli/common/arguments.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

/// `-DK=V` becomes two words, which older versions of cxxopts need.
std::vector<std::string> with_defines_split(const std::vector<std::string>& words) {
  std::vector<std::string> result{"ptxstep"};
  for (const std::string& word : words) {
    const bool is_a_value = result.back() == "--option" || std::ranges::count(result, "--") != 0;
    if (word.starts_with("-D") && word.size() > 2 && !is_a_value) {
      result.emplace_back("-D");
      result.push_back(word.substr(2));
    } else {
      result.push_back(word);
    }
  }
  return result;
}

std::vector<std::string> with_dashes_doubled(std::vector<std::string> words,
                                             const std::vector<Option>& options) {
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    if (std::ranges::any_of(options, [&](const Option& option) {
          return option.takes_one_dash &&
                 word->substr(0, word->find('=')) == "-" + long_name(option);
        })) {
      word->insert(0, "-");
    }
  }
  return words;
}

[[noreturn]] void refuse_unknown_option(const std::string& word,
                                        const std::vector<Option>& options) {
  std::vector<std::string> known;
  known.reserve(options.size());
  for (const Option& option : options) {
    known.push_back("--" + long_name(option));
  }
  const std::string name = word.substr(0, word.find('='));
  throw InputError("there is no option {}{}", name, did_you_mean(name, known));
}

}  // namespace

std::string long_name(const Option& option) { return std::string(split(option.names, ',').back()); }

std::string short_name(const Option& option) {
  return contains(option.names, ",") ? option.names.substr(0, 1) : "";
}

Arguments::Arguments(const std::vector<Option>& options, const std::vector<std::string>& words) {
  cxxopts::Options parser("ptxstep");
  parser.allow_unrecognised_options();
  for (const Option& option : options) {
    const auto value = cxxopts::value<std::string>();
    parser.add_options()(option.names, option.help,
                         option.value.empty() ? value->implicit_value("") : value);
  }
  std::vector<std::string> own = with_defines_split(with_dashes_doubled(words, options));
  const auto divider = std::ranges::find(own, "--");
  std::vector<const char*> pointers;
  std::transform(own.begin(), divider, std::back_inserter(pointers),
                 [](const std::string& word) { return word.c_str(); });
  try {
    const cxxopts::ParseResult result =
        parser.parse(static_cast<int>(pointers.size()), pointers.data());
    for (const cxxopts::KeyValue& given : result.arguments()) {
      values_[given.key()].push_back(given.value());
      in_order_.push_back({given.key(), given.value()});
    }
    operands_ = result.unmatched();
  } catch (const std::exception& error) {
    throw InputError(error.what());
  }
  for (const std::string& word : operands_) {
    if (word.starts_with('-') && word.size() > 1) {
      refuse_unknown_option(word, options);
    }
  }
  for (const Option& option : options) {
    if (option.value.empty() && !text(long_name(option)).value_or("").empty()) {
      throw InputError("--{} takes no value", long_name(option));
    }
  }
  if (divider != own.end()) {
    operands_.insert(operands_.end(), divider + 1, own.end());
  }
}

std::optional<std::string> Arguments::text(const std::string& name) const {
  return has(name) ? std::optional(values_.at(name).back()) : std::nullopt;
}

std::vector<std::string> Arguments::all(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>{};
}

std::optional<std::uint64_t> Arguments::whole_number(const std::string& name, std::uint64_t minimum,
                                                     std::uint64_t maximum) const {
  const auto given = text(name);
  const auto number = given ? parse_unsigned(*given) : std::nullopt;
  if (given && (!number || *number < minimum || *number > maximum)) {
    throw InputError("--{} {}: expected a whole number from {}{}", name, *given, minimum,
                     maximum == UINT64_MAX ? "" : fmt::format(" to {}", maximum));
  }
  return number;
}

std::optional<double> Arguments::real_number(const std::string& name) const {
  const auto given = text(name);
  if (!given) {
    return std::nullopt;
  }
  double number = 0;
  const auto [end, error] = std::from_chars(given->data(), given->data() + given->size(), number);
  if (error != std::errc{} || end != given->data() + given->size() || !std::isfinite(number) ||
      number < 0) {
    throw InputError("--{} {}: expected a number that is not negative", name, *given);
  }
  return number;
}

}  // namespace ptxstep
