#pragma once

// Changes of single bytes seldom get past a parser. These change whole words, numbers and lines.

#include <random>
#include <string>
#include <string_view>

namespace ptxstep::fuzz {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  /// Changes one part of `input`. New words and lines come from the same part of `donor`.
  std::string mutated(std::string_view input, std::string_view donor);

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  template <typename Range>
  auto any_of(const Range& range) {
    return range[below(range.size())];
  }

  std::string changed_text(std::string_view text, std::string_view donor);
  std::string changed_binary(std::string_view bytes);
  std::string changed_number(std::string_view number);

  std::mt19937_64 random_;
};

}  // namespace ptxstep::fuzz
