#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ptxstep {

struct Option {
  std::string names;  ///< "output", or "o,output" with a short form.
  /// What its value is called in help. Empty for a flag. Shells complete paths for FILE, DIR, PATH
  /// and SNAP, and the words of "text|csv".
  std::string value;
  std::string help;
  bool takes_one_dash = false;  ///< The long form may have one dash, as in gdb's -ex.
};

std::string long_name(const Option& option);
/// Empty if the option has no short form.
std::string short_name(const Option& option);

struct GivenOption {
  std::string option;
  std::string value;
};

/// A command's arguments, checked against its options.
class Arguments {
 public:
  /// Throws InputError for an unknown option, or one that lacks its value.
  Arguments(const std::vector<Option>& options, const std::vector<std::string>& words);

  const std::vector<std::string>& operands() const { return operands_; }
  /// Options are named by their long form.
  bool has(const std::string& name) const { return values_.contains(name); }
  /// The last value given.
  std::optional<std::string> text(const std::string& name) const;
  std::vector<std::string> all(const std::string& name) const;
  const std::vector<GivenOption>& in_order() const { return in_order_; }
  std::optional<std::uint64_t> whole_number(const std::string& name, std::uint64_t minimum,
                                            std::uint64_t maximum = UINT64_MAX) const;
  /// Finite, and not negative.
  std::optional<double> real_number(const std::string& name) const;

 private:
  std::vector<std::string> operands_;
  std::map<std::string, std::vector<std::string>> values_;
  std::vector<GivenOption> in_order_;
};

}  // namespace ptxstep
