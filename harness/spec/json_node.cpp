#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/spec/json_text.hpp"

namespace ptxstep {
namespace {

/// Suggests a key for a typo, or for another form of the word: `arguments`, `gridDim`, `src`.
std::string suggest_key(std::string_view written, const std::vector<std::string>& keys) {
  if (!did_you_mean(written, keys).empty()) {
    std::map<std::size_t, std::vector<std::string>> by_distance;
    for (const std::string& key : keys) {
      by_distance[edit_distance(written, key)].push_back(key);
    }
    return fmt::format("; did you mean '{}'?", join(by_distance.begin()->second, "' or '"));
  }
  const std::string lower = to_lower(written);
  const auto is_another_form = [&](const std::string& key) {
    std::size_t at = 0;
    const bool abbreviates_it = std::ranges::all_of(lower, [&](char letter) {
      at = key.find(letter, at);
      return at++ != std::string::npos;
    });
    return lower.size() >= 3 && lower[0] == key[0] &&
           (abbreviates_it || key.starts_with(lower.substr(0, 3)));
  };
  const auto found = std::ranges::find_if(keys, is_another_form);
  return found == keys.end() ? "" : fmt::format("; did you mean '{}'?", *found);
}

}  // namespace

bool is_spelling_of(std::string_view written, std::string_view fixed_key) {
  const auto letters = [](std::string_view key) {
    std::string lower = to_lower(key);
    std::erase_if(lower, [](char c) { return c == '_' || c == '-' || c == ' '; });
    return lower;
  };
  return written == fixed_key || letters(written) == letters(fixed_key);
}

std::string JsonNode::place() const { return owner->place_of(*this); }

void JsonNode::fail(std::string_view cause) const { throw InputError("{}: {}", place(), cause); }

void JsonNode::fail_expecting(std::string_view what) const {
  std::string found = is_string() ? fmt::format("\"{}\"", excerpt(text)) : excerpt(text);
  if (is_array()) {
    found = fmt::format("a list of {}", children.size());
  } else if (is_object()) {
    found = "an object";
  }
  fail(fmt::format("expected {}, not {}", what, found));
}

std::string JsonNode::as_string() const {
  if (!is_string()) {
    fail_expecting("a string");
  }
  return std::string(text);
}

bool JsonNode::as_bool() const {
  const std::string word = to_lower(trim(text));
  if (word != "true" && word != "false" && word != "1" && word != "0") {
    fail_expecting("true or false");
  }
  return word == "true" || word == "1";
}

std::uint64_t JsonNode::as_unsigned(std::uint64_t minimum, std::uint64_t maximum) const {
  const auto wanted = [&] { return fmt::format("a whole number from {} to {}", minimum, maximum); };
  std::array<std::byte, 8> bytes{};
  try {
    parse_element(ElementType::U64, text, bytes);
  } catch (const InputError&) {
    fail_expecting(wanted());
  }
  const auto value = load<std::uint64_t>(bytes);
  if (kind == Kind::Bool || value < minimum || value > maximum) {
    fail_expecting(wanted());
  }
  return value;
}

const std::vector<JsonNode>& JsonNode::items() const {
  if (!is_array()) {
    fail_expecting("a list, [...]");
  }
  return children;
}

const std::vector<JsonNode>& JsonNode::members() const {
  if (!is_object()) {
    fail_expecting("an object, {...}");
  }
  return children;
}

const JsonNode* JsonNode::find(std::string_view fixed_key) const {
  const JsonNode* found = nullptr;
  for (const JsonNode& member : members()) {
    if (is_spelling_of(member.key, fixed_key)) {
      if (found) {
        member.fail(fmt::format("the key '{}' is given twice", fixed_key));
      }
      found = &member;
    }
  }
  return found;
}

const JsonNode& JsonNode::at(std::string_view fixed_key) const {
  const JsonNode* found = find(fixed_key);
  if (!found) {
    fail(fmt::format("\"{}\" is missing", fixed_key));
  }
  return *found;
}

void JsonNode::allow_keys(const std::vector<std::string>& fixed_keys) const {
  for (const JsonNode& member : members()) {
    const auto matches = [&](const std::string& fixed) {
      return is_spelling_of(member.key, fixed);
    };
    if (std::ranges::count(fixed_keys, member.key) == 0 &&
        std::ranges::none_of(fixed_keys, matches)) {
      const std::string hint = suggest_key(member.key, fixed_keys);
      member.fail(
          fmt::format("unknown key '{}'{}", excerpt(member.key),
                      hint.empty() ? "; the keys here are " + join(fixed_keys, ", ") : hint));
    }
  }
}

}  // namespace ptxstep
