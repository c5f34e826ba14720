#include "report/show/show_buffer.hpp"

#include <ostream>

#include "base/text.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "report/render/site_text.hpp"
#include "report/show/show_launch.hpp"
#include "report/show/show_tensor.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

FoundBuffer find_buffer_to_show(const Snapshot& snapshot, const std::string& name,
                                const ShowBufferOptions& options) {
  FoundBuffer found = find_in_launches(snapshot, name, options.launches, options.before);
  const std::optional<Outcome>& outcome = found.recorded.outcome;
  if (!options.before && (!outcome || outcome->fault)) {
    throw InputError("{}: launch {} left no outputs ({}); --launch {} --before shows its inputs",
                     snapshot.name(), found.number, outcome_word(found.recorded), found.number);
  }
  return found;
}

void show_buffer(std::ostream& out, const Snapshot& snapshot, const std::string& name,
                 const ShowBufferOptions& options) {
  const FoundBuffer found = find_buffer_to_show(snapshot, name, options);
  const Launch& launch = found.recorded.launch;
  const Outcome* outcome = options.before ? nullptr : &*found.recorded.outcome;
  const Blob& contents = outcome ? outcome->contents_after(launch, found.place.buffer)
                                 : launch.buffers[found.place.buffer].contents;
  const Tensor* tensor = tensor_of_found(found, name, options.views);
  const std::vector<TypedView> views =
      tensor != nullptr ? std::vector{TypedView{plain_view(tensor->type), TypeOrigin::Tensor}}
                        : views_of_found(found, name, contents, options.views);
  if (views.size() > 1 && options.format != PrintFormat::Text) {
    throw InputError(
        "{} holds arrays of several types; choose one with --as, or name it by its parameter, as "
        "argN",
        name);
  }
  if (holds_stand_ins(launch, found.place.buffer, outcome)) {
    fmt::print(stderr,
               "ptxstep: warning: the snapshot was shrunk, so stand-ins replace some of the "
               "program's values in {}\n",
               printable(name));
  }

  for (const TypedView& typed : views) {
    const BoundView bound(typed.view, name, contents, index_buffer_lookup(launch, outcome));
    if (options.format != PrintFormat::Text) {
      // This reads every value to be printed, so a damaged snapshot fails before any output.
      infinity_norm(bound);
    }
    const std::string moment =
        fmt::format("{} launch {}{}", options.before ? "before" : "after", found.number,
                    tensor != nullptr ? ", " + name_operator(launch.op->site) : "");
    if (options.format == PrintFormat::JsonObject) {
      std::string head = dump_json({{"status", "ok"},
                                    {"findings", Json::array()},
                                    {"buffer", name},
                                    {"launch", found.number},
                                    {"before", options.before},
                                    {"type_from", to_string(typed.origin)}});
      head.pop_back();
      // The values are streamed, since they may not fit in memory.
      out << head << R"(,"contents":)";
    } else if (options.format == PrintFormat::Text) {
      out << printable(typed.origin <= TypeOrigin::Tensor
                           ? moment
                           : fmt::format("{}, as {}", moment, describe(typed)))
          << '\n';
    } else if (typed.origin == TypeOrigin::Guess) {
      fmt::print(stderr, "ptxstep: {} is read as {}\n", printable(name), describe(typed));
    }
    const PrintOptions how{.all = options.all, .variable = options.matlab_variable};
    if (tensor != nullptr) {
      print_tensor(out, *tensor, launch.buffers[found.place.buffer].address, contents,
                   options.format, how);
    } else {
      print_view(out, bound, options.format, how);
    }
    out << (options.format == PrintFormat::JsonObject ? "}\n" : "");
  }
}

}  // namespace ptxstep
