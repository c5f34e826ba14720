#include "investigate/export/arrays.hpp"

#include <map>
#include <set>

#include "base/progress.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/buffers/file_names.hpp"
#include "replay/buffers/found_buffer.hpp"
#include "replay/diff/diff.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep {
namespace {

/// Returns `view` if it is a dense matrix that covers the whole buffer, and otherwise a flat view.
/// A view that the user did not ask for must not leave out any data.
View without_loss(const View& view, std::uint64_t size) {
  if (size % size_of(view.type) != 0) {
    return plain_view(ElementType::U8);
  }
  const bool is_dense = view.kind == ViewKind::RowMajor || view.kind == ViewKind::ColumnMajor;
  const bool is_whole = is_dense && view.rows * view.columns == size / size_of(view.type);
  return is_whole ? view : plain_view(view.type);
}

class ArrayExporter {
 public:
  ArrayExporter(const Snapshot& snapshot, const ArrayExportOptions& options, OutputFolder& folder)
      : snapshot_(snapshot), options_(options), folder_(folder) {}

  std::vector<ExportedArray> run() {
    if (options_.names.empty()) {
      check_view_choices(options_.views, snapshot_, options_.launches);
      write_every_buffer();
      std::ranges::sort(arrays_, {}, &ExportedArray::file);
    } else {
      check_view_choices({.named = options_.views.named}, snapshot_, options_.launches);
      for (const std::string& name : options_.names) {
        const FoundBuffer found =
            find_in_launches(snapshot_, name, options_.launches, options_.before);
        if (const Tensor* tensor = tensor_of_found(found, name, options_.views)) {
          write_tensor(name, found, *tensor);
        } else {
          write(name, found, views_of_found(found, name, contents_of(found), options_.views));
        }
      }
    }
    return std::move(arrays_);
  }

 private:
  /// Returns null if the inputs are to be written: on request, or if the launch did not finish.
  const Outcome* outcome_of(const FoundBuffer& found) const {
    const std::optional<Outcome>& outcome = found.recorded.outcome;
    return options_.before || !outcome || outcome->fault ? nullptr : &*outcome;
  }

  const Blob& contents_of(const FoundBuffer& found) const {
    const Launch& launch = found.recorded.launch;
    const Outcome* outcome = outcome_of(found);
    return outcome ? outcome->contents_after(launch, found.place.buffer)
                   : launch.buffers[found.place.buffer].contents;
  }

  /// Visits each buffer of each launch: the last launch first, or with `before` the first launch.
  template <typename Visit>
  void for_each_buffer(const Visit& visit) const {
    const std::size_t first = options_.launches.first;
    const std::size_t count = options_.launches.end_within(snapshot_.size()) - first;
    for (std::size_t step = 0; step < count; ++step) {
      const std::size_t number = first + (options_.before ? step : count - 1 - step);
      FoundBuffer found{number, snapshot_.at(number)};
      LaunchViews views(found.recorded.launch, options_.views);
      for (const Buffer& buffer : found.recorded.launch.buffers) {
        if (!is_margin(buffer)) {
          visit(buffer.name, found, views);
        }
        ++found.place.buffer;
      }
    }
  }

  /// Every operator has its `out`, so only the first tensor of a name to be visited gets that name
  /// alone, as in `show`. Returns the buffers that were written as tensors.
  std::set<std::string> write_every_tensor() {
    std::set<std::string> buffers;
    std::map<std::string, std::vector<std::pair<std::string, Tensor>>> written;
    for_each_buffer([&](const std::string& name, const FoundBuffer& found, LaunchViews& views) {
      const Launch& launch = found.recorded.launch;
      const auto tensors = tensors_in(launch, launch.buffers[found.place.buffer]);
      if (tensors.empty() ||
          views.of(found.place.buffer, contents_of(found)).front().origin == TypeOrigin::Option) {
        return;
      }
      buffers.insert(name);
      for (const Tensor* tensor : tensors) {
        auto& namesakes = written[tensor->name];
        const auto is_same = [&](const std::pair<std::string, Tensor>& each) {
          return each.first == name && each.second.address == tensor->address &&
                 have_same_layout(each.second, *tensor);
        };
        if (std::ranges::none_of(namesakes, is_same)) {
          write_tensor(
              namesakes.empty() ? tensor->name : fmt::format("{}@{}", tensor->name, found.number),
              found, *tensor);
          namesakes.emplace_back(name, *tensor);
        }
      }
    });
    return buffers;
  }

  void write_every_buffer() {
    const std::set<std::string> of_tensors = write_every_tensor();
    // Another launch may know a buffer's type better than the one that its contents come from.
    std::map<std::string, std::vector<TypedView>> views;
    for_each_buffer([&](const std::string& name, const FoundBuffer& found, LaunchViews& in_launch) {
      std::vector<TypedView>& best = views[name];
      if (best.empty() || best.front().origin == TypeOrigin::Guess ||
          !options_.views.named.empty()) {
        const auto these = in_launch.of(found.place.buffer, contents_of(found));
        best = best.empty() || these.front().origin < best.front().origin ? these : best;
      }
    });
    std::erase_if(views, [&](const auto& each) {
      return of_tensors.contains(each.first) && each.second.front().origin != TypeOrigin::Option;
    });
    for_each_buffer(
        [&](const std::string& name, const FoundBuffer& found, LaunchViews& /*in_launch*/) {
          if (const auto unwritten = views.extract(name)) {
            write(name, found, unwritten.mapped());
          }
        });
  }

  void write_tensor(const std::string& name, const FoundBuffer& found, const Tensor& tensor) {
    const Launch& launch = found.recorded.launch;
    const Buffer& buffer = launch.buffers[found.place.buffer];
    const Blob elements = gather_elements(tensor, buffer.address, contents_of(found));
    const std::string file = names_.take(name) + ".npy";
    arrays_.push_back(
        {.file = file,
         .buffer = buffer.name,
         .launch = found.number,
         .before = outcome_of(found) == nullptr,
         .has_stand_ins = holds_stand_ins(launch, found.place.buffer, outcome_of(found)),
         .typed = {plain_view(tensor.type), TypeOrigin::Tensor},
         .written = write_tensor_file(folder_.create(file), tensor, elements, options_.keep_bits),
         .tensor = tensor});
    progress_.advance();
  }

  void write(const std::string& name, const FoundBuffer& found,
             const std::vector<TypedView>& views) {
    const Launch& launch = found.recorded.launch;
    const Blob& contents = contents_of(found);
    const bool is_whole_buffer =
        views.size() == 1 && name == launch.buffers[found.place.buffer].name;
    for (TypedView typed : views) {
      if (is_whole_buffer && typed.origin != TypeOrigin::Option) {
        typed.view = without_loss(typed.view, contents.size());
      }
      const BoundView bound(typed.view, name, contents,
                            index_buffer_lookup(launch, outcome_of(found)));
      const std::uint64_t offset = typed.view.offset * size_of(typed.view.type);
      const std::string file =
          names_.take(views.size() == 1 ? name : fmt::format("{}+{}", name, offset)) + ".npy";
      arrays_.push_back(
          {.file = file,
           .buffer = name,
           .launch = found.number,
           .before = outcome_of(found) == nullptr,
           .has_stand_ins = holds_stand_ins(launch, found.place.buffer, outcome_of(found)),
           .typed = typed,
           .written = write_array_file(folder_.create(file), bound, options_.keep_bits)});
      progress_.advance();
    }
  }

  const Snapshot& snapshot_;
  const ArrayExportOptions& options_;
  OutputFolder& folder_;
  FileNames names_;
  Progress progress_{"writing", 0, "array"};
  std::vector<ExportedArray> arrays_;
};

}  // namespace

std::vector<ExportedArray> export_arrays(const Snapshot& snapshot,
                                         const ArrayExportOptions& options, OutputFolder& folder) {
  return ArrayExporter(snapshot, options, folder).run();
}

}  // namespace ptxstep
