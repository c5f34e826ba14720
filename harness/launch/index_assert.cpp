#include "harness/launch/index_assert.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep {
namespace {

/// How an operator's limit follows from the shapes of its tensors.
enum class IndexLimit : std::uint8_t {
  Rows,       ///< The first dimension.
  Classes,    ///< The dimension after the batch's.
  Last,       ///< The last dimension.
  Elements,   ///< The count of all the elements.
  Selected,   ///< A dimension that is not recorded, in which whole slices are picked.
  Gathered,   ///< A dimension that is not recorded, in which single elements are picked.
  ByPosition  ///< The dimension whose number the index has in its list.
};

struct IndexRule {
  std::string_view operators;  ///< With a space before and after each.
  std::string_view index;
  std::string_view indexed;
  IndexLimit limit = IndexLimit::Rows;
  bool counts_from_end = false;
};

constexpr std::array index_rules{
    IndexRule{" embedding embedding_bag _embedding_bag ", "indices", "weight", IndexLimit::Rows},
    IndexRule{" nll_loss nll_loss_nd nll_loss_forward nll_loss2d nll_loss2d_forward "
              "cross_entropy_loss multi_margin_loss ",
              "target", "self", IndexLimit::Classes},
    IndexRule{" one_hot ", "self", "out", IndexLimit::Last},
    IndexRule{" take put ", "index", "self", IndexLimit::Elements, true},
    IndexRule{" index_select index_add index_copy index_reduce ", "index", "self",
              IndexLimit::Selected},
    IndexRule{" index_fill ", "index", "self", IndexLimit::Selected, true},
    IndexRule{" gather scatter scatter_add scatter_reduce ", "index", "self", IndexLimit::Gathered},
    IndexRule{" index index_put _index_put_impl _unsafe_index ", "indices", "self",
              IndexLimit::ByPosition, true}};

/// PyTorch's losses pass over this target unless they are told another.
constexpr std::int64_t default_ignore_index = -100;

/// A tensor of indices, and what they are tested against.
struct IndexTest {
  const Tensor* index = nullptr;
  std::set<std::uint64_t> limits;  ///< There are several if the dimension is not known.
  std::string limited_by;          ///< Such as "weight is f32[50, 8]".
  bool counts_from_end = false;
  bool may_ignore_a_value = false;
};

struct BadValue {
  std::uint64_t first = 0;  ///< The number of the first element that has it.
  std::uint64_t count = 0;
};
using BadValues = std::map<std::int64_t, BadValue>;

const Tensor* tensor_passed_as(const Operator& step, std::string_view argument) {
  const auto found = std::ranges::find(step.tensors, argument, &Tensor::argument);
  return found == step.tensors.end() ? nullptr : &*found;
}

bool may_hold_indices(const Tensor& tensor) {
  return tensor.type == ElementType::I64 || tensor.type == ElementType::I32;
}

/// The lengths of the dimensions that the other tensors' shapes leave possible.
std::set<std::uint64_t> possible_limits(const Operator& step, const IndexRule& rule,
                                        const Tensor& index, const Tensor& indexed) {
  const bool picks_slices = rule.limit == IndexLimit::Selected;
  const Tensor* picked = &index;
  if (picks_slices) {
    picked = tensor_passed_as(step, step.site.name == "aten::index_select" ? "out" : "source");
  }
  const auto may_be = [&](std::size_t dimension) {
    if (picked == nullptr || picked->shape.size() != indexed.shape.size()) {
      return true;
    }
    for (std::size_t i = 0; i < indexed.shape.size(); ++i) {
      const std::uint64_t length = picked->shape[i];
      const bool fits = picks_slices
                            ? length == (i == dimension ? index.element_count() : indexed.shape[i])
                            : i == dimension || length <= indexed.shape[i];
      if (!fits) {
        return false;
      }
    }
    return true;
  };
  std::set<std::uint64_t> limits;
  for (std::size_t dimension = 0; dimension < indexed.shape.size(); ++dimension) {
    if (may_be(dimension)) {
      limits.insert(indexed.shape[dimension]);
    }
  }
  return limits;
}

std::vector<IndexTest> tests_by_rule(const Operator& step, const IndexRule& rule) {
  const Tensor* indexed = tensor_passed_as(step, rule.indexed);
  if (indexed == nullptr || indexed->shape.empty()) {
    return {};
  }
  const std::vector<std::uint64_t>& shape = indexed->shape;
  std::vector<IndexTest> tests;
  const auto add = [&](const Tensor& index, std::set<std::uint64_t> limits) {
    tests.push_back({&index, std::move(limits),
                     fmt::format("{} is {}", indexed->name, describe_shape(*indexed)),
                     rule.counts_from_end, rule.limit == IndexLimit::Classes});
  };
  if (rule.limit == IndexLimit::ByPosition) {
    for (std::size_t i = 0; i < shape.size(); ++i) {
      const Tensor* index = tensor_passed_as(step, fmt::format("{}[{}]", rule.index, i));
      // A mask stands for several dimensions, so those after it are not known.
      if (index != nullptr && !may_hold_indices(*index)) {
        break;
      }
      if (index != nullptr) {
        add(*index, {shape[i]});
      }
    }
    return tests;
  }
  const Tensor* index = tensor_passed_as(step, rule.index);
  if (index == nullptr || !may_hold_indices(*index)) {
    return {};
  }
  switch (rule.limit) {
    case IndexLimit::Rows:
      add(*index, {shape.front()});
      break;
    case IndexLimit::Classes:
      add(*index, {shape[shape.size() == 1 ? 0 : 1]});
      break;
    case IndexLimit::Last:
      add(*index, {shape.back()});
      break;
    case IndexLimit::Elements:
      add(*index, {indexed->element_count()});
      break;
    default:
      add(*index, possible_limits(step, rule, *index, *indexed));
  }
  return tests;
}

std::vector<IndexTest> tests_of_operator(const Operator& step) {
  constexpr std::string_view prefix = "aten::";
  std::string_view name = step.site.name;
  if (!name.starts_with(prefix)) {
    return {};
  }
  name.remove_prefix(prefix.size());
  name = name.substr(0, name.find('.'));
  name.remove_suffix(name.ends_with('_') ? 1 : 0);
  for (const IndexRule& rule : index_rules) {
    if (contains(rule.operators, fmt::format(" {} ", name))) {
      return tests_by_rule(step, rule);
    }
  }
  return {};
}

/// Inductor's assert reads "index out of bounds: 0 <= tmp4 < 1000". It does not name the tensor.
std::vector<IndexTest> tests_of_inductor(const Operator& step, std::string_view message) {
  const std::size_t start = message.find("index out of bounds: 0 <= ");
  const std::size_t sign = message.find(" < ", start);
  if (start == std::string_view::npos || sign == std::string_view::npos) {
    return {};
  }
  const std::string_view rest = message.substr(sign + 3);
  const auto limit = parse_unsigned(rest.substr(0, rest.find_first_of("`'\"")));
  std::vector<IndexTest> tests;
  for (const Tensor& tensor : step.tensors) {
    if (limit && may_hold_indices(tensor) && !tensor.argument.starts_with("out_ptr")) {
      tests.push_back({&tensor, {*limit}, "", true, true});
    }
  }
  return tests;
}

/// Returns the first few different values that are out of range.
BadValues values_out_of_range(const Launch& launch, const IndexTest& test, std::uint64_t limit) {
  constexpr std::size_t max_values = 1024;
  const std::optional<std::size_t> place = buffer_holding(launch, *test.index);
  if (!place) {
    return {};
  }
  const Buffer& buffer = launch.buffers[*place];
  const Tensor index = without_broadcast(*test.index);
  BlobReader reader(gather_elements(index, buffer.address, buffer.contents));
  const auto end = static_cast<std::int64_t>(std::min<std::uint64_t>(limit, INT64_MAX));
  const std::int64_t least = test.counts_from_end ? -end : 0;
  BadValues bad;
  for (std::uint64_t i = 0, count = index.element_count(); i < count; ++i) {
    const std::int64_t value = index.type == ElementType::I64
                                   ? reader.value_at<std::int64_t>(8 * i)
                                   : reader.value_at<std::int32_t>(4 * i);
    if ((value < least || value >= end) && (bad.size() < max_values || bad.contains(value))) {
      ++bad.try_emplace(value, BadValue{i}).first->second.count;
    }
  }
  if (test.may_ignore_a_value && bad.size() > 1) {
    bad.erase(default_ignore_index);
  }
  return bad;
}

struct FailedTest {
  const IndexTest* test = nullptr;
  std::vector<std::uint64_t> limits;  ///< Those that some value breaks, in rising order.
  BadValues values;                   ///< Those that break all of these limits.
};

FailedTest run_index_test(const Launch& launch, const IndexTest& test) {
  FailedTest failed{&test};
  for (const std::uint64_t limit : test.limits) {
    if (BadValues values = values_out_of_range(launch, test, limit); !values.empty()) {
      failed.limits.push_back(limit);
      failed.values = std::move(values);
    }
  }
  return failed;
}

/// Whether the assert's own words say that it tested an index.
bool speaks_of_an_index(const std::string& message) {
  const std::string lower = to_lower(message);
  return contains(lower, "index") || contains(lower, "idx") || contains(lower, "ind >= 0") ||
         contains(lower, "out of bounds");
}

std::string describe_index_limits(const FailedTest& failed) {
  std::vector<std::string> limits;
  limits.reserve(failed.limits.size());
  for (const std::uint64_t limit : failed.limits) {
    limits.push_back(std::to_string(limit));
  }
  const IndexTest& test = *failed.test;
  std::string least = "0";
  if (test.counts_from_end) {
    least = "-" + join(limits, " or -");
  }
  return fmt::format("must be at least {} and below {}{}{}", least, join(limits, " or "),
                     limits.size() == 1 ? "" : ", by the dimension",
                     test.limited_by.empty() ? "" : ", since " + test.limited_by);
}

void add_bad_index(const Launch& launch, const FailedTest& failed, Finding& finding) {
  const Tensor& index = *failed.test->index;
  std::vector<std::pair<std::int64_t, BadValue>> values(failed.values.begin(), failed.values.end());
  // A value that the operator is told to ignore is usually the commonest.
  const bool is_in_doubt = failed.test->may_ignore_a_value && values.size() > 1;
  std::ranges::sort(values, {}, [&](const auto& each) {
    return std::pair(is_in_doubt ? each.second.count : 0, each.second.first);
  });
  const auto position_of = [&](const BadValue& value) {
    return position_of_number(without_broadcast(index).shape, value.first);
  };
  finding.buffer = launch.buffers[buffer_holding(launch, index).value_or(0)].name;
  const std::string element = locate_in_tensor(finding, index, position_of(values[0].second));
  finding.message +=
      fmt::format("; {}{} is {}, and {}", failed.test->limited_by.empty() ? "most likely " : "",
                  element, values[0].first, describe_index_limits(failed));
  if (values.size() > 1) {
    finding.message += fmt::format(
        "; {} is {}, which is out of range too{}",
        name_position(index.name, position_of(values[1].second)), values[1].first,
        is_in_doubt ? ", and one value may be an ignore_index, which is not recorded" : "");
  }
}

}  // namespace

void explain_index_assert(const Launch& launch, Finding& finding) {
  if (finding.kind != FindingKind::Assert || finding.tensor || !launch.op) {
    return;
  }
  std::vector<IndexTest> tests = tests_of_operator(*launch.op);
  const bool knows_the_tensor = !tests.empty();
  if (!knows_the_tensor) {
    tests = tests_of_inductor(*launch.op, finding.message);
  }
  std::vector<FailedTest> failures;
  for (const IndexTest& test : tests) {
    FailedTest failed = run_index_test(launch, test);
    // A value that suits some dimension is wrong only if the assert says that an index was.
    if (!failed.values.empty() &&
        (failed.limits.size() == test.limits.size() || speaks_of_an_index(finding.message))) {
      failures.push_back(std::move(failed));
    }
  }
  if (failures.size() == 1 || (knows_the_tensor && !failures.empty())) {
    add_bad_index(launch, failures.front(), finding);
  }
}

}  // namespace ptxstep
