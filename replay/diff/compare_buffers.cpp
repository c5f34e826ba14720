#include "replay/diff/compare_buffers.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/views/outside_bytes.hpp"
#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep {
namespace {

/// Whether either launch changed an element that now differs, and for which `test` holds.
bool was_written(
    const PairedContents& before, const PairedContents& after, const std::vector<TypedView>& views,
    const std::function<bool(const PairedContents&)>& test = [](const auto&) { return true; }) {
  return !before.differ() ||
         any_written_difference(before, after, size_of(views.front().view.type), test);
}

class BufferComparison {
 public:
  explicit BufferComparison(const BufferPair& pair)
      : a_(pair.a),
        b_(pair.b),
        i_(pair.in_a),
        j_(pair.in_b),
        options_(pair.options),
        matching_(pair.matching),
        cache_(pair.cache),
        views_of_a_(pair.views_of_a) {}

  std::optional<std::string> input_difference() const {
    const Buffer& x = a_.launch.buffers[i_];
    const Buffer& y = b_.launch.buffers[j_];
    const PairedContents contents = pair_contents(x.contents, y.contents, matching_);
    if (!contents.differ()) {
      return x.size() == y.size()
                 ? std::nullopt
                 : std::optional(fmt::format("{} has {} and {} bytes", x.name, x.size(), y.size()));
    }
    const std::vector<ComparedTensor> tensors = tensors_to_compare(contents);
    for (const ComparedTensor& compared : tensors) {
      for (BufferReport& part :
           compare_contents(elements_of(compared, contents), views_of_elements(compared), nullptr,
                            Purpose::Search)) {
        if (part.comparison.first) {
          name_tensor(part, compared);
          return describe_first_values(part);
        }
      }
    }
    const std::vector<TypedView> views = views_for(contents.a);
    if (!tensors.empty()) {
      const auto outside = first_difference(contents, views);
      return outside ? std::optional(*outside + ", outside its tensors") : std::nullopt;
    }
    if (auto inside = first_difference(contents, views)) {
      return inside;
    }
    const std::optional<Remainder> rest = remainder_of(contents, views, nullptr);
    const auto outside = rest ? first_difference(rest->contents, rest->views) : std::nullopt;
    return outside ? std::optional(*outside + ", outside its view") : std::nullopt;
  }

  std::optional<std::vector<BufferReport>> compare_outputs(
      const PairedContents& after, const std::function<bool()>& counts_unwritten) const {
    const PairedContents before =
        pair_contents(a_.launch.buffers[i_].contents, b_.launch.buffers[j_].contents, matching_);
    const std::vector<ComparedTensor> tensors = tensors_to_compare(after);
    if (!tensors.empty()) {
      return compare_tensors(tensors, before, after);
    }
    const std::vector<TypedView> views = views_for(after.a);
    const bool any_written = was_written(before, after, views);
    if (!any_written && !counts_unwritten()) {
      return std::nullopt;
    }
    std::vector<BufferReport> parts = compare_written(before, after, views, any_written);
    // Stores outside the view count too: a view only says how to read the buffer.
    const bool differs_outside =
        any_written && parts.size() == 1 && parts.front().comparison.differing_bytes_outside != 0;
    const auto rest = differs_outside ? remainder_of(after, views, &*a_.outcome) : std::nullopt;
    if (rest && was_written(before, rest->contents, rest->views)) {
      for (BufferReport& part : compare_written(before, rest->contents, rest->views, true)) {
        part.outside_of = to_string(views.front().view);
        if (part.written) {
          parts.push_back(std::move(part));
        }
      }
    }
    return parts;
  }

 private:
  DeviceAddress start() const { return a_.launch.buffers[i_].address; }

  /// Returns the buffer's tensors, unless the user gave it a view or the sides lay them out
  /// differently. A side that knows no tensors is read as the other says.
  std::vector<ComparedTensor> tensors_to_compare(const PairedContents& contents) const {
    const Buffer& x = a_.launch.buffers[i_];
    const Buffer& y = b_.launch.buffers[j_];
    const std::vector<const Tensor*> others = tensors_in(b_.launch, y);
    std::vector<ComparedTensor> tensors;
    for (const Tensor* tensor : tensors_in(a_.launch, x)) {
      const auto other = std::ranges::find_if(others, [&](const Tensor* each) {
        return each->address - y.address == tensor->address - x.address &&
               have_same_layout(*each, *tensor);
      });
      if (tensor->extent().end - x.address.value > contents.a.size() ||
          (!others.empty() && other == others.end())) {
        return {};
      }
      tensors.push_back({*tensor, others.empty() ? *tensor : **other});
    }
    if (!tensors.empty() && views_of_a_.of(i_, contents.a).front().origin == TypeOrigin::Option) {
      return {};
    }
    return tensors;
  }

  PairedContents elements_of(const ComparedTensor& compared, const PairedContents& contents) const {
    const Tensor tensor = without_broadcast(compared.tensor);
    return {gather_elements(tensor, start(), contents.a),
            gather_elements(tensor, start(), contents.b), contents.translate};
  }

  static std::vector<TypedView> views_of_elements(const ComparedTensor& compared) {
    return {{plain_view(compared.tensor.type), TypeOrigin::Tensor}};
  }

  void name_tensor(BufferReport& part, const ComparedTensor& compared) const {
    set_compared_tensor(part, compared, without_broadcast(compared.tensor).shape, start());
  }

  /// Compares each tensor, and then the bytes that lie in none of them.
  std::vector<BufferReport> compare_tensors(const std::vector<ComparedTensor>& tensors,
                                            const PairedContents& before,
                                            const PairedContents& after) const {
    const auto differences = [&](const PairedContents& old_values, const PairedContents& values,
                                 const std::vector<TypedView>& views) {
      std::vector<BufferReport> parts =
          compare_written(old_values, values, views, was_written(old_values, values, views));
      std::erase_if(parts, [](const BufferReport& part) {
        return part.comparison.count + part.comparison.tolerated == 0;
      });
      return parts;
    };
    std::vector<BufferReport> parts;
    PairedContents rest = after;
    for (const ComparedTensor& compared : tensors) {
      const PairedContents values = elements_of(compared, after);
      if (!values.differ()) {
        continue;
      }
      for (BufferReport& part :
           differences(elements_of(compared, before), values, views_of_elements(compared))) {
        name_tensor(part, compared);
        parts.push_back(std::move(part));
      }
      rest.b = overlay_elements(compared.tensor, start(), rest.b, after.a);
    }
    if (rest.differ()) {
      for (BufferReport& part : differences(before, rest, views_for(after.a))) {
        part.is_outside_tensors = true;
        parts.push_back(std::move(part));
      }
    }
    return parts;
  }

  /// Returns the views of the side whose types are better known. If the sizes differ, a shape may
  /// not fit, so the view is a plain one.
  std::vector<TypedView> views_for(const Blob& of_a) const {
    std::vector<TypedView> views = views_of_a_.of(i_, of_a);
    if (views.front().origin > TypeOrigin::Spec && b_.launch.buffers[j_].type) {
      views = views_of(b_.launch, j_, of_a, options_.views);
      // A sparse view names index buffers that only its own side has.
      if (views.front().view.is_sparse()) {
        views.front().view = plain_view(views.front().view.type);
      }
    }
    if (a_.launch.buffers[i_].size() != b_.launch.buffers[j_].size()) {
      return {{plain_view(views.front().view.type), views.front().origin}};
    }
    return views;
  }

  /// A Search only looks for a difference, so it can skip the pages that both sides share.
  enum class Purpose : std::uint8_t { Report, Search };

  /// Bytes that no element of an inferred view covers are compared one by one instead.
  std::vector<BufferReport> compare_contents(const PairedContents& contents,
                                             const std::vector<TypedView>& views,
                                             const Outcome* outcome, Purpose purpose) const {
    const std::string& name = a_.launch.buffers[i_].name;
    const BufferLookup lookup = index_buffer_lookup(a_.launch, outcome);
    // Inputs are compared exactly: any difference may be the cause, whatever the tolerance.
    const Tolerance tolerance = outcome ? options_.tolerance : Tolerance{};
    const auto compare_through = [&](const TypedView& typed) {
      const BoundView bound(typed.view, name, contents.a, lookup);
      const auto compute = [&] {
        const Coverage coverage = purpose == Purpose::Report
                                      ? affordable_coverage(bound, contents.b)
                                      : Coverage::DifferingPages;
        return compare(bound, bound.over(contents.b), tolerance, coverage, contents.translate);
      };
      BufferReport report{name, b_.launch.buffers[j_].name, typed,
                          purpose == Purpose::Report
                              ? cache_.figures(contents, typed.view, matching_, compute)
                              : compute()};
      if (purpose == Purpose::Report && options_.keeps_contents) {
        report.contents = std::make_shared<const KeptContents>(
            KeptContents{bound, contents.b, contents.translate, tolerance});
      }
      return report;
    };
    std::vector<BufferReport> reports;
    std::ranges::transform(views, std::back_inserter(reports), compare_through);
    const View& last = views.back().view;
    const std::uint64_t tail = contents.a.size() % size_of(last.type);
    const std::uint64_t tail_start = contents.a.size() - tail;
    if ((views.size() > 1 || is_plain(last)) && !last.length && tail != 0 &&
        differ_from_offset(contents.a, contents.b, tail_start)) {
      reports.push_back(compare_through(
          {View{.type = ElementType::U8, .offset = tail_start}, TypeOrigin::Guess}));
    }
    if (reports.size() > 1) {
      std::erase_if(reports, [](const BufferReport& part) {
        return part.comparison.count + part.comparison.tolerated == 0;
      });
      for (BufferReport& part : reports) {
        part.comparison.differing_bytes_outside = 0;
      }
    }
    return reports;
  }

  /// The part of a buffer outside a shaped view, and the buffer's own views to read it through.
  struct Remainder {
    PairedContents contents;
    std::vector<TypedView> views;
  };
  std::optional<Remainder> remainder_of(const PairedContents& contents,
                                        const std::vector<TypedView>& views,
                                        const Outcome* outcome) const {
    if (views.size() != 1 || is_plain(views.front().view)) {
      return std::nullopt;
    }
    const Buffer& x = a_.launch.buffers[i_];
    const BoundView bound(views.front().view, x.name, contents.a,
                          index_buffer_lookup(a_.launch, outcome));
    return Remainder{
        {contents.a, keep_only_differences_outside(bound, contents.b), contents.translate},
        x.type ? std::vector{TypedView{plain_view(*x.type), TypeOrigin::Spec}}
               : views_of(a_.launch, i_, contents.a)};
  }

  std::optional<std::string> first_difference(const PairedContents& contents,
                                              const std::vector<TypedView>& views) const {
    // The first differing page has the answer, unless it differs only outside the view.
    for (const PairedContents& searched : {contents.first_differing_page(), contents}) {
      for (const BufferReport& part : compare_contents(searched, views, nullptr, Purpose::Search)) {
        if (part.comparison.first) {
          return describe_first_values(part);
        }
      }
    }
    return std::nullopt;
  }

  /// Compares through the views, and marks what differs where a launch wrote.
  std::vector<BufferReport> compare_written(const PairedContents& before,
                                            const PairedContents& after,
                                            const std::vector<TypedView>& views,
                                            bool any_written) const {
    // The launch is blamed only for differences beyond the tolerance in elements that it wrote.
    const auto fails = [](const BufferReport& part) { return part.comparison.count != 0; };
    const auto share_fails = [&](const PairedContents& share) {
      return std::ranges::any_of(compare_contents(share, views, &*a_.outcome, Purpose::Search),
                                 fails);
    };
    std::vector<BufferReport> parts = compare_contents(after, views, &*a_.outcome, Purpose::Report);
    const bool written_fails = any_written && std::ranges::any_of(parts, fails) &&
                               was_written(before, after, views, share_fails);
    for (BufferReport& part : parts) {
      part.written = fails(part) ? written_fails : any_written;
    }
    return parts;
  }

  const LaunchSide& a_;
  const LaunchSide& b_;
  std::size_t i_;
  std::size_t j_;
  const CompareOptions& options_;
  const BufferMatching& matching_;
  ComparisonCache& cache_;
  LaunchViews& views_of_a_;
};

}  // namespace

std::optional<std::string> compare_buffer_inputs(const BufferPair& pair) {
  return BufferComparison(pair).input_difference();
}

std::optional<std::vector<BufferReport>> compare_buffer_outputs(
    const BufferPair& pair, const PairedContents& after,
    const std::function<bool()>& counts_unwritten) {
  return BufferComparison(pair).compare_outputs(after, counts_unwritten);
}

}  // namespace ptxstep
