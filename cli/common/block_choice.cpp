#include "cli/common/block_choice.hpp"

#include <array>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

class BlockChoice {
 public:
  explicit BlockChoice(std::string_view text) : text_(text), rest_(text) {
    accept("block");
    const std::string_view close = take_opening_bracket();
    ranges_[0] = take_range();
    for (std::size_t i = 1; at_coordinate(); ++i) {
      if (i == ranges_.size()) {
        fail_for_several();
      }
      ranges_.at(i) = take_range();
    }
    const bool is_closed = accept(close);
    accept(",");
    if (!take_opening_bracket().empty()) {
      fail_for_several();
    }
    if (!is_closed || !rest_.empty()) {
      fail_for_shape();
    }
  }

  void add_to(std::vector<Dim3>& blocks) const {
    constexpr std::uint64_t max_blocks = mib;
    for (std::uint32_t z = ranges_[2].first; z <= ranges_[2].last; ++z) {
      for (std::uint32_t y = ranges_[1].first; y <= ranges_[1].last; ++y) {
        for (std::uint32_t x = ranges_[0].first; x <= ranges_[0].last; ++x) {
          if (blocks.size() == max_blocks) {
            fail(fmt::format("at most {} blocks can be chosen", max_blocks));
          }
          blocks.push_back({x, y, z});
        }
      }
    }
  }

 private:
  struct Range {
    std::uint32_t first = 0;
    std::uint32_t last = 0;
  };

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError("--block {}: {}", excerpt(text_), cause);
  }
  [[noreturn]] void fail_for_shape() const {
    fail("expected a block's place, as '3', '3,1,0' or '2-5'");
  }
  [[noreturn]] void fail_for_several() const {
    fail("this takes one block's X, Y and Z; for more blocks, give a range or repeat the option");
  }

  bool accept(std::string_view word) {
    rest_ = trim(rest_);
    const bool is_there = rest_.starts_with(word);
    rest_ = trim(rest_.substr(is_there ? word.size() : 0));
    return is_there;
  }

  /// Returns the matching closing bracket, or an empty string if no bracket opens here.
  std::string_view take_opening_bracket() {
    for (const std::string_view pair : {"()", "[]", "{}"}) {
      if (accept(pair.substr(0, 1))) {
        return pair.substr(1);
      }
    }
    return {};
  }

  /// Whether another coordinate follows, after a comma or a space. Consumes the comma.
  bool at_coordinate() { return accept(",") || rest_.find_first_of("-0123456789") == 0; }

  std::uint32_t take_coordinate() {
    if (accept("-")) {
      fail("a coordinate cannot be negative");
    }
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    rest_.remove_prefix(digits.size());
    if (digits.empty()) {
      fail_for_shape();
    }
    if (rest_.starts_with('x')) {
      fail("here this takes a block's index, such as '3,1', and not a size");
    }
    const auto value = parse_unsigned(digits);
    if (!value || *value > INT32_MAX) {
      fail("no grid is that large");
    }
    return static_cast<std::uint32_t>(*value);
  }

  Range take_range() {
    const std::uint32_t first = take_coordinate();
    // "1 -1" is two numbers, and "1 - 1" a range.
    const bool is_sign = rest_.starts_with(" -") && !rest_.starts_with(" - ");
    const std::uint32_t last =
        !is_sign && (accept("-") || accept("..")) ? take_coordinate() : first;
    if (last < first) {
      fail("a range must rise");
    }
    return {first, last};
  }

  std::string_view text_;
  std::string_view rest_;
  std::array<Range, 3> ranges_{};
};

}  // namespace

std::vector<Dim3> parse_blocks(const std::vector<std::string>& choices) {
  std::vector<Dim3> blocks;
  for (const std::string& choice : choices) {
    BlockChoice(choice).add_to(blocks);
  }
  return blocks;
}

}  // namespace ptxstep
