#include "python/core/snapshot_arrays.hpp"

#include "replay/buffers/buffer_lookup.hpp"
#include "replay/buffers/found_buffer.hpp"
#include "snapshot/model/failures.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/source_lines.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep::python {
namespace {

/// A buffer is listed only if it holds no tensor.
std::vector<std::string> listed_arrays(const Launch& launch) {
  std::vector<std::string> names;
  for (const Tensor& tensor : launch.op ? launch.op->tensors : std::vector<Tensor>{}) {
    if (buffer_holding(launch, tensor)) {
      names.push_back(tensor.name);
    }
  }
  for (const Buffer& buffer : launch.buffers) {
    if (!is_margin(buffer) && tensors_in(launch, buffer).empty()) {
      names.push_back(buffer.name);
    }
  }
  return names;
}

/// A packed or sparse matrix has no strides, so it is given as the vector of what is stored.
Json layout_of(const View& view, std::uint64_t bytes) {
  Json layout{{"type", to_string(view.type)}, {"offset", view.offset}};
  if (view.kind == ViewKind::RowMajor || view.kind == ViewKind::ColumnMajor) {
    layout["shape"] = {view.rows, view.columns};
    layout["strides"] = view.kind == ViewKind::RowMajor ? Json{view.pitch, 1} : Json{1, view.pitch};
    return layout;
  }
  const std::uint64_t held = bytes / size_of(view.type);
  const std::uint64_t rest = held - std::min(held, view.offset);
  const bool is_run = view.is_vector() && view.increment == 1;
  layout["shape"] = Json::array({is_run ? view.length.value_or(rest) : rest});
  return layout;
}

}  // namespace

Json describe_launch(const RecordedLaunch& recorded) {
  const Launch& launch = recorded.launch;
  const OperatorSite site = launch.op ? launch.op->site : OperatorSite{};
  std::vector<Finding> findings =
      recorded.outcome ? failures_of(*recorded.outcome) : std::vector<Finding>{};
  for (Finding& finding : findings) {
    finding.launch = launch.number;
    finding.kernel = display_name(launch.kernel);
    add_users_lines(finding, site, launch.code.get());
  }
  Json described{{"kernel", display_name(launch.kernel)},
                 {"shape", launch.shape},
                 {"findings", findings},
                 {"arrays", listed_arrays(launch)}};
  add_site_keys(described, site);
  return described;
}

std::optional<RecordedArray> read_array(const RecordedLaunch& recorded, const std::string& name,
                                        bool before) {
  const Launch& launch = recorded.launch;
  const std::optional<BufferOffset> place = find_named_buffer(launch, name);
  if (!place) {
    return std::nullopt;
  }
  if (!before && (!recorded.outcome || recorded.outcome->fault)) {
    throw InputError("launch {} left no outputs, because {}", launch.number,
                     recorded.outcome ? "it faulted" : "the recording stopped while it ran");
  }
  const Buffer& buffer = launch.buffers[place->buffer];
  const Blob& contents =
      before ? buffer.contents : recorded.outcome->contents_after(launch, place->buffer);
  if (const Tensor* tensor = find_named_tensor(launch, name)) {
    return RecordedArray{gather_elements(*tensor, buffer.address, contents),
                         {{"type", to_string(tensor->type)}, {"shape", tensor->shape}}};
  }
  const std::vector<TypedView> views =
      views_of_found({launch.number, recorded, *place}, name, contents, {});
  // An allocation that is used as several arrays, or as none that is known, has no true type.
  const bool is_known = views.size() == 1 && views.front().origin != TypeOrigin::Guess;
  const View bytes{.type = ElementType::U8, .offset = place->offset};
  return RecordedArray{contents, layout_of(is_known ? views.front().view : bytes, contents.size())};
}

}  // namespace ptxstep::python
