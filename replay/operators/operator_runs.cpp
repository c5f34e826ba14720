#include "replay/operators/operator_runs.hpp"

#include <algorithm>
#include <ranges>

#include "replay/diff/prior_differences.hpp"
#include "replay/operators/operator_kinds.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep {
namespace {

/// Updates `largest` if the launch holds a larger input than it.
void find_largest_input(const Launch& launch, Blob& largest) {
  for (const Tensor& tensor : launch.op->tensors) {
    const auto place =
        tensor.role == TensorRole::Input ? buffer_holding(launch, tensor) : std::nullopt;
    if (place && launch.buffers[*place].size() > largest.size()) {
      largest = launch.buffers[*place].contents;
    }
  }
}

std::uint64_t first_output_size(const Operator& step) {
  const auto output = std::ranges::find(step.tensors, TensorRole::Output, &Tensor::role);
  return output == step.tensors.end() ? 0 : output->element_count();
}

/// Goes through the launches backwards: an output may lie where a temporary lay before it, and only
/// the last buffer at its address is its own.
void find_contents(Operand& operand, const std::vector<RecordedLaunch>& launches) {
  for (const RecordedLaunch& recorded : std::views::reverse(launches)) {
    const Launch& launch = recorded.launch;
    const std::optional<std::size_t> place = buffer_holding(launch, operand.tensor);
    if (!place) {
      continue;
    }
    const Buffer& buffer = launch.buffers[*place];
    if (!std::exchange(operand.is_held, true)) {
      operand.buffer = buffer.name;
      operand.start = buffer.address;
      operand.after =
          recorded.outcome ? recorded.outcome->contents_after(launch, *place) : buffer.contents;
    }
    if (buffer.address == operand.start && buffer.size() == operand.after.size()) {
      operand.before = buffer.contents;
    }
  }
}

bool has_changed(const Operand& operand) {
  return operand.before != operand.after &&
         overlay_elements(operand.tensor, operand.start, operand.before, operand.after) !=
             operand.before;
}

bool may_read(const std::vector<RecordedLaunch>& launches, const Tensor& tensor) {
  // Inductor gives this name to what a kernel writes before it reads.
  if (tensor.argument.starts_with("out_ptr")) {
    return false;
  }
  return std::ranges::any_of(launches, [&](const RecordedLaunch& recorded) {
    const std::optional<std::size_t> place = buffer_holding(recorded.launch, tensor);
    return place && buffers_that_may_be_read(recorded.launch)[*place];
  });
}

Operand operand_of(const Tensor& tensor, const Operator& step,
                   const std::vector<RecordedLaunch>& launches) {
  OperandKey key = operand_key(step.site.name, tensor.argument);
  Operand operand{.tensor = tensor, .key = std::move(key.name), .is_transposed = key.is_transposed};
  find_contents(operand, launches);
  operand.is_input = tensor.role != TensorRole::Output;
  if (is_one_kernel(step) && operand.is_input && tensor.role != TensorRole::Input &&
      operand.is_held) {
    operand.is_input = may_read(launches, tensor);
  }
  // Some operators change what they call an input, as batch_norm does its running mean.
  operand.is_output = !operand.is_input || tensor.role == TensorRole::InPlace ||
                      (operand.is_held && has_changed(operand));
  return operand;
}

}  // namespace

std::vector<OperatorRun> list_operator_runs(const Snapshot& snapshot) {
  std::vector<OperatorRun> runs;
  std::optional<std::uint64_t> open_id;
  Blob largest_input;
  for (std::size_t number = 0; number < snapshot.size(); ++number) {
    const Launch launch = snapshot.at(number).launch;
    if (!launch.op) {
      runs.push_back({number, number + 1, display_name(launch.kernel), {}, identity_of(launch)});
      open_id.reset();
      continue;
    }
    const OperatorSite& site = launch.op->site;
    if (std::exchange(open_id, launch.op->id) != launch.op->id) {
      const LaunchIdentity identity{.kernel = digest_of(bytes_of(operator_kind(site.name))),
                                    .shape = digest_of(bytes_of(site.module)),
                                    .output_elements = first_output_size(*launch.op)};
      runs.push_back({number, number, site.name, site, identity});
      largest_input = {};
    }
    find_largest_input(launch, largest_input);
    runs.back().end = number + 1;
    runs.back().identity.inputs = largest_input.digest();
  }
  return runs;
}

std::vector<LaunchPair> match_operator_runs(const std::vector<OperatorRun>& a,
                                            const std::vector<OperatorRun>& b) {
  const auto identities_of = [](const std::vector<OperatorRun>& runs) {
    std::vector<LaunchIdentity> identities(runs.size());
    std::ranges::transform(runs, identities.begin(), &OperatorRun::identity);
    return identities;
  };
  std::vector<LaunchPair> pairs;
  for (const LaunchPair& pair : match_launches(identities_of(a), identities_of(b))) {
    if (pair.a && pair.b && a[*pair.a].identity.kernel != b[*pair.b].identity.kernel) {
      pairs.push_back({.a = pair.a});
      pairs.push_back({.b = pair.b});
    } else {
      pairs.push_back(pair);
    }
  }
  return pairs;
}

LoadedOperator::LoadedOperator(const Snapshot& from, const OperatorRun& which)
    : snapshot(from), run(which) {
  for (std::size_t number = run.first; number < run.end; ++number) {
    launches.push_back(snapshot.at(number));
  }
  if (const std::shared_ptr<const Operator>& step = launches.front().launch.op) {
    for (const Tensor& tensor : step->tensors) {
      // Two algorithms need not have the same temporaries.
      if (tensor.element_count() != 0 && !is_temporary(*step, tensor)) {
        operands.push_back(operand_of(tensor, *step, launches));
      }
    }
  }
}

const Operand* LoadedOperator::find(std::string_view key) const {
  const auto found = std::ranges::find(operands, key, &Operand::key);
  return found == operands.end() ? nullptr : &*found;
}

std::vector<std::string> LoadedOperator::kernels() const {
  std::vector<std::string> names;
  names.reserve(launches.size());
  for (const RecordedLaunch& recorded : launches) {
    names.push_back(display_name(recorded.launch.kernel));
  }
  return names;
}

}  // namespace ptxstep
