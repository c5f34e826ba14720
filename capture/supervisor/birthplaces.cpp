#include "capture/supervisor/birthplaces.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/text.hpp"
#include "capture/frameworks/common/collectives.hpp"
#include "capture/supervisor/birth_finding.hpp"
#include "capture/supervisor/culprit.hpp"
#include "capture/supervisor/live_memory.hpp"
#include "harness/data/element.hpp"
#include "harness/gpu/gpu_device.hpp"
#include "harness/launch/nan_detector.hpp"
#include "harness/launch/signature.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t max_births_announced = 8;
constexpr std::uint64_t max_saved_input_bytes = 4 * gib;
/// A kernel may wait for ever on memory that was not copied.
constexpr double longest_rerun_seconds = 10;

/// An operator's memory as it began: its inputs' copies, the variables as they are, and zeros.
class CopiedInputs final : public ProgramMemory {
 public:
  CopiedInputs(GuestChannel& guest, std::vector<BackedUpRange> copies)
      : guest_(guest), copies_(std::move(copies)) {}

  std::string read_changed(const Allocation& allocation, bool is_first,
                           const PageSink& sink) override {
    if (!is_first) {
      return {};
    }
    if (allocation.source == MemorySource::Variable) {
      return send_pages(read_now(allocation), sink);
    }
    Blob contents(allocation.size);
    for (const BackedUpRange& copy : copies_) {
      const DeviceAddress end = std::min(copy.address + copy.size, allocation.end());
      for (DeviceAddress at = std::max(copy.address, allocation.address); at < end;) {
        const std::uint64_t size = std::min(end - at, 16 * mib);
        const Blob piece = read_now({.address = {copy.offset + (at - copy.address)}, .size = size});
        contents = contents.with_bytes(at - allocation.address, piece.read_all());
        at = at + size;
      }
    }
    return send_pages(contents, sink);
  }

 private:
  Blob read_now(const Allocation& range) {
    return LiveMemory(guest_, {}).read_whole(range).value();
  }

  static std::string send_pages(const Blob& contents, const PageSink& sink) {
    for (const Blob::Page& page : contents.pages()) {
      const Bytes bytes = contents.read_page(page.index);
      const PageView view{page.index, bytes};
      sink({&view, 1});
    }
    return {};
  }

  GuestChannel& guest_;
  std::vector<BackedUpRange> copies_;
};

/// The bits of the birth's value, if the launch writes it where the program had it.
std::optional<Bytes> value_written_by(const Launch& launch, const Outcome& outcome,
                                      const Birth& birth, ElementType type) {
  const std::optional<BufferOffset> place = AddressMap(launch.buffers).resolve(birth.address);
  if (!place || !fits_within(place->offset, size_of(type), launch.buffers[place->buffer].size())) {
    return std::nullopt;
  }
  const Bytes bytes =
      outcome.contents_after(launch, place->buffer).read(place->offset, size_of(type));
  const double value = decode_element(type, bytes).real();
  const bool is_written =
      (birth.is_nan ? std::isnan(value) : std::isinf(value)) &&
      bytes != launch.buffers[place->buffer].contents.read(place->offset, size_of(type));
  return is_written ? std::optional(bytes) : std::nullopt;
}

/// Whether what the tensor held before cannot matter, and no other input explains the value.
bool makes_value_alone(const Launch& launch, const Outcome& outcome, const Birth& birth,
                       const Tensor& tensor) {
  const std::vector<ptx::ParameterUse> uses = parameter_uses(launch);
  const auto points_to_tensor = [&](const ptx::ParameterUse& use) {
    return use.is_pointer && use.size == sizeof(DeviceAddress) &&
           load<DeviceAddress>(launch.parameter_bytes, use.offset) == tensor.address;
  };
  auto pointers = uses | std::views::filter(points_to_tensor);
  const std::optional<WrittenNan> written =
      find_written_nan(launch, outcome, birth.is_nan ? NonFinite::Nan : NonFinite::Infinity);
  return !pointers.empty() && std::ranges::all_of(pointers, &ptx::ParameterUse::is_only_written) &&
         written && !written->is_inherited;
}

/// Whether a launch points to a block that is none of the operator's tensors, such as a weight in
/// autocast's cache. It holds zeros when the operator is run again.
bool may_read_uncopied_memory(const Birth& birth) {
  const auto is_uncopied = [&](DeviceAddress pointer, PoolTime time) {
    return std::ranges::any_of(birth.pools, [&](const PoolRange& block) {
      return !block.is_segment && block.exists_at(time) && block.holds(pointer) &&
             std::ranges::none_of(birth.op.tensors, [&](const Tensor& tensor) {
               return block.holds(tensor.address);
             });
    });
  };
  for (const LaunchDescription& launch : birth.launches) {
    const Bytes& bytes = launch.parameter_bytes;
    for (std::size_t at = 0; at + sizeof(std::uint64_t) <= bytes.size();
         at += sizeof(std::uint64_t)) {
      if (is_uncopied({load<std::uint64_t>(bytes, at)}, launch.pool_time)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

Birthplaces::Birthplaces(const CaptureSettings& settings, const GuestProcess& process,
                         CodeStore& code, SnapshotSet& snapshots, CaptureLog& log)
    : settings_(settings),
      process_(process),
      code_(code),
      snapshots_(snapshots),
      log_(log),
      ignored_(settings.ignore_patterns) {}

/// A fill with a constant is known to the guest, unless a compiler has fused it into a kernel.
bool Birthplaces::is_deliberate(const Birth& birth) {
  const Tensor* tensor = tensor_of(birth);
  if (birth.launches.empty()) {
    return tensor != nullptr && !starts_collective(birth.op.site.name) &&
           (tensor->element_count() == 1 || !birth.is_nan);
  }
  if (!birth.op.site.name.starts_with("triton_") || (birth.is_nan && birth.read_infinity)) {
    return false;
  }
  const std::string& name = birth.op.site.name;
  const bool fills = contains(name, "full") || contains(name, "fill") || contains(name, "where");
  try {
    const std::shared_ptr<const Code> code = code_.launch_of(birth.launches.front()).code;
    return fills && std::ranges::any_of(code->listings, [&](const SourceFile& file) {
             return contains(file.text, "def " + name) &&
                    contains(file.text, birth.is_nan ? "\"nan\")" : "inf\")");
           });
  } catch (const UnsupportedError&) {
    return false;
  }
}

void Birthplaces::save_inputs(Place& place, AllocationTable& table, GuestChannel& guest) {
  const Birth& birth = place.birth;
  std::vector<BackedUpRange> copies = birth.inputs.value();
  // What a kernel wrote was copied too, if its arguments do not say which that is.
  std::erase_if(copies, [&](const auto& copy) { return birth.address - copy.address < copy.size; });
  for (const BackedUpRange& copy : copies) {
    saved_bytes_ += copy.size;
  }
  if (saved_bytes_ > std::min(max_saved_input_bytes, settings_.budget)) {
    return;
  }
  CopiedInputs memory(guest, std::move(copies));
  MemoryTracker tracker(table, birth.device, names_, make_page, false);
  try {
    for (const LaunchDescription& description : birth.launches) {
      RecordedLaunch recorded{code_.launch_of(description), {}, description.provenance};
      tracker.add_reachable(memory, code_.variables_of(description), {birth.pools, description},
                            recorded.launch);
      place.launches.push_back(std::move(recorded));
    }
  } catch (const Error&) {
    place.launches.clear();
  }
}

void Birthplaces::add(Birth birth, AllocationTable& table, GuestChannel& guest) {
  birth.op = *code_.complete(birth.op);
  const auto is_ignored = [&](const LaunchDescription& launch) {
    return ignored_.matches_kernel(launch.kernel);
  };
  if (ignored_.matches(birth.op.site) || std::ranges::any_of(birth.launches, is_ignored) ||
      is_deliberate(birth)) {
    return;
  }
  snapshots_.add_device(birth.device, birth.gpu);
  Place& place = places_.emplace_back(Place{std::move(birth)});
  if (place.birth.has_arrived) {
    return;
  }
  if (announced_++ < max_births_announced) {
    tell_user("seen, and to be confirmed when the program ends: " + headline_of(place.birth));
  }
  if (place.birth.inputs) {
    save_inputs(place, table, guest);
  }
}

void Birthplaces::update_operator(const Operator& step) {
  for (Place& place : places_) {
    const auto& launches = place.birth.launches;
    // A graph's launches have no numbers, and so neither have their operators.
    if (!place.birth.is_in_graph && !launches.empty() && launches.front().op &&
        launches.front().op->id == step.id) {
      place.birth.op.tensors = step.tensors;
    }
  }
}

Birthplaces::Trial Birthplaces::run_again(Place& place, Birthplace& result) {
  const Birth& birth = place.birth;
  const Tensor* tensor = tensor_of(birth);
  if (place.launches.empty() || tensor == nullptr) {
    return Trial::NotRun;
  }
  auto step = std::make_shared<Operator>(birth.op);
  // A graph's launches have no numbers, and so neither have their operators.
  step->id = birth.id;
  std::optional<std::size_t> guilty;
  bool was_filled = false;
  try {
    const auto device = open_gpu(birth.device, {.timeout_seconds = longest_rerun_seconds},
                                 {process_.environment, ranges_of(place.launches)});
    std::map<AddressRange, Blob> changed;
    for (std::size_t i = 0; i < place.launches.size(); ++i) {
      Launch& launch = place.launches[i].launch;
      launch.op = step;
      for (Buffer& buffer : launch.buffers) {
        const auto found = changed.find(range_of(buffer));
        buffer.contents = found == changed.end() ? buffer.contents : found->second;
      }
      Launch runnable = launch;
      std::vector<std::string> notes;
      runnable.code = device->adapt(runnable.code, notes);
      const Outcome& outcome = place.launches[i].outcome.emplace(device->run(runnable));
      if (outcome.fault) {
        return Trial::NotRun;
      }
      for (const auto& [buffer, contents] : outcome.changed) {
        changed[range_of(launch.buffers[buffer])] = contents;
      }
      if (const auto value =
              value_written_by(launch, outcome, birth, component_type(tensor->type))) {
        if (place.launches.size() == 1 && is_integer_like_a_nan(launch, *value)) {
          return Trial::WroteInteger;
        }
        // With deterministic algorithms on, PyTorch first fills each output with NaNs.
        const bool is_fill =
            i + 1 < place.launches.size() && contains(launch.kernel, "FillFunctor");
        was_filled = was_filled || is_fill;
        guilty = guilty || is_fill ? guilty : i;
      }
    }
  } catch (const Error&) {
    return Trial::NotRun;
  }
  if (!guilty) {
    return was_filled ? Trial::OnlyFilled : Trial::NotRepeated;
  }
  if (const RecordedLaunch& maker = place.launches[*guilty];
      birth.has_unknown_past && place.launches.size() == 1 &&
      makes_value_alone(maker.launch, maker.outcome.value(), birth, *tensor)) {
    place.birth.has_unknown_past = false;
    result.finding = counted_finding(birth);
  }
  save(place, *guilty, result);
  return Trial::Repeated;
}

void Birthplaces::save(Place& place, std::size_t guilty, Birthplace& result) {
  const Birth& birth = place.birth;
  SnapshotWriter& writer = snapshots_.writer(birth.device);
  result.snapshot = writer.folder();
  result.finding.launch = written_launches_[birth.device] + guilty;
  result.finding.kernel = display_name(place.launches[guilty].launch.kernel);
  place.launches[guilty].outcome.value().findings.push_back(result.finding);
  for (const RecordedLaunch& recorded : place.launches) {
    writer.add_launch(recorded.launch, recorded.provenance);
    writer.add_outcome(recorded.launch, recorded.outcome.value());
    ++written_launches_[birth.device];
  }
  snapshots_.add_remark(
      "each operator was run again on copies of its inputs, with zeros in its other memory");
}

std::uint64_t Birthplaces::count_of(const Birth& birth) const {
  const Json counts = tally_.value("counts", Json::array());
  return birth.id < counts.size() ? counts[birth.id].get<std::uint64_t>() : 1;
}

Finding Birthplaces::counted_finding(const Birth& birth) const {
  Finding finding = finding_for(birth, tally_.value("has_grad_scaler", false));
  finding.count = count_of(birth);
  return finding;
}

void Birthplaces::conclude(bool may_save) {
  for (Place& place : std::exchange(places_, {})) {
    const Birth& birth = place.birth;
    Birthplace result{.finding = counted_finding(birth)};
    if (birth.has_arrived) {
      log_.warn(result.finding.message);
      continue;
    }
    const Trial trial = may_save ? run_again(place, result) : Trial::NotRun;
    if (trial == Trial::WroteInteger || (trial == Trial::OnlyFilled && count_of(birth) == 1)) {
      continue;
    }
    const Tensor* tensor = tensor_of(birth);
    if (trial == Trial::NotRepeated && tensor->role == TensorRole::Output &&
        !may_read_uncopied_memory(birth)) {
      log_.warn(fmt::format(
          "{}, and does not when it is run again: it leaves part of that tensor unwritten, or has "
          "a race{}",
          headline_of(birth),
          count_of(birth) > 1
              ? fmt::format("; it did so {} times, and only the first was run again",
                            count_of(birth))
              : ""));
      continue;
    }
    if (trial != Trial::Repeated) {
      add_second_run(result, birth);
    }
    log_.update([&](CaptureResult& all) { all.birthplaces.push_back(std::move(result)); });
  }
}

}  // namespace ptxstep
