#include <algorithm>
#include <map>

#include "ptx/trace/instrument.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::string_view save_place = "@%_on st.global.u64 [%_home],%_next;";
constexpr std::string_view restore_place = "@%_on ld.global.u64 %_next,[%_home];";

class RecordCode {
 public:
  RecordCode(const TraceSite& site, bool avoids_guards)
      : site_(site), avoids_guards_(avoids_guards) {}

  /// Returns code that writes one record, whose value is `%_v`, or `%_a` for an address.
  std::string record(RecordKind kind) const {
    const std::uint64_t header =
        site_.uses->spelling.begin | std::uint64_t{static_cast<std::uint8_t>(kind)}
                                         << record_kind_shift;
    const bool is_guarded = site_.uses->guard && kind != RecordKind::Step;
    const bool is_address = kind == RecordKind::Address;
    const std::string make_header = is_address ? fmt::format("mad.lo.u64 %_t,%_s,{:#x},{:#x};",
                                                             1ULL << record_space_shift, header)
                                               : fmt::format("mov.b64 %_t,{:#x};", header);
    const std::string_view value = is_address ? "%_a" : "%_v";
    const std::string store =
        avoids_guards_
            ? fmt::format("selp.b64 %_to,%_next,%_spill,%_p; st.global.v2.b64 [%_to],{{%_t,{}}};",
                          value)
            : fmt::format("@%_p st.global.v2.b64 [%_next],{{%_t,{}}};", value);
    return make_header +
           (is_guarded ? "setp.lt.and.u64 %_p,%_next,%_end,%_g;"
                       : "setp.lt.u64 %_p,%_next,%_end;") +
           store + (is_guarded ? "@%_g " : "") + "add.s64 %_next,%_next,%_row;";
  }

  std::string step() const {
    return (site_.uses->guard ? code_for_guard(site_) + "selp.b64 %_v,1,0,%_g;"
                              : "mov.b64 %_v,1;") +
           record(RecordKind::Step);
  }

  std::string address() const {
    return code_for_address(site_) + code_for_space(site_) + record(RecordKind::Address);
  }

  std::string values(bool with_step) const {
    std::string code;
    for (std::size_t i = 0; i < site_.value_count(); ++i) {
      code += site_.role == Role::Store ? code_for_bits(site_.inputs.at(site_.first_stored() + i))
                                        : code_for_bits(site_.uses->writes[i]);
      code += record(with_step && i == 0 ? RecordKind::StepAndValue : RecordKind::Value);
    }
    return code;
  }

 private:
  const TraceSite& site_;
  bool avoids_guards_;
};

/// For each site, whether it lies between a product and one of its sums. ptxas would not fuse the
/// two across a guarded store.
std::vector<bool> sites_within_pairs(const std::vector<TraceSite>& sites) {
  std::vector<std::size_t> ends(sites.size());  // For each product, one past its last reader.
  std::map<Slot, std::size_t> products;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    for (const RegisterUse& read : sites[i].uses->reads) {
      if (const auto product = products.find(read.slot); product != products.end()) {
        ends[product->second] = i + 1;
      }
    }
    for (const RegisterUse& written : sites[i].uses->writes) {
      if (sites[i].is_product) {
        products[written.slot] = i;
      } else {
        products.erase(written.slot);
      }
    }
  }
  std::vector<bool> is_within(sites.size());
  std::size_t end = 0;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    end = std::max(end, ends[i]);
    is_within[i] = i < end;
  }
  return is_within;
}

void add_records(TraceEditor& editor, const TraceSite& site, Detail detail, bool avoids_guards) {
  const RecordCode code(site, avoids_guards);
  const bool has_values = records_values(site, detail) && site.value_count() != 0;
  if (has_values && site.role == Role::Compute && !site.uses->guard) {
    editor.after(site, code.values(true));
    return;
  }
  // These records are written first, so that they exist even if the instruction faults.
  editor.before(site, code.step());
  if (records_address(site)) {
    editor.before(site, code.address());
  }
  if (site.role == Role::Store) {
    editor.before(site, code.values(false));
  } else if (site.has(Modifier::MmaAsync)) {
    // A wgmma's results may not be read until it has been waited for.
    editor.after(site, "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" +
                           code.values(false) + "wgmma.fence.sync.aligned;");
  } else if (has_values) {
    editor.after(site, code.values(false));
  }
  if (site.op->flow == Flow::Call || site.op->flow == Flow::Return) {
    editor.before(site, save_place);
  }
  if (site.op->flow == Flow::Call) {
    editor.after(site, restore_place);
  }
}

std::string code_to_publish_variables(const TracedKernel& kernel) {
  std::string code;
  for (std::size_t i = 0; i < kernel.variables().size(); ++i) {
    code += fmt::format("mov.u64 %_t,{}; @%_on st.global.u64 [%_data+{}],%_t;",
                        kernel.variables()[i]->name, i * sizeof(std::uint64_t));
  }
  return code;
}

}  // namespace

std::string instrument_for_records(const TracedKernel& kernel, const TraceTarget& target,
                                   Detail detail) {
  const std::string prologue = fmt::format(
      ".reg .b64 %_home,%_next,%_end,%_row,%_spill,%_to; .reg .pred %_on; ld.global.u64 "
      "%_end,[%_t+24];"
      "sub.s64 %_t,%_thread,%_first; setp.lt.u64 %_on,%_t,%_count;"
      "add.s64 %_spill,%_end,%_data; selp.b64 %_end,%_spill,0,%_on; mul.lo.u64 %_row,%_count,{0};"
      "mad.lo.u64 %_home,%_t,{0},%_data; add.s64 %_home,%_home,{1}; add.s64 %_next,%_home,%_row;",
      sizeof(Record), rows_offset(kernel));
  TraceEditor editor(kernel, target);
  for (const auto& [address, function] : kernel.lowered().functions) {
    editor.at_start(function, prologue);
    if (address == kernel.lowered().address) {
      editor.at_start(function, code_to_publish_variables(kernel));
    } else {
      editor.at_start(function, restore_place);
      editor.at_end(function, save_place);
    }
  }
  const std::vector<bool> avoids_guards = sites_within_pairs(kernel.sites());
  for (std::size_t i = 0; i < kernel.sites().size(); ++i) {
    add_records(editor, kernel.sites()[i], detail, avoids_guards[i]);
  }
  return editor.finish();
}

}  // namespace ptxstep::ptx
