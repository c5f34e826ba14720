#include "snapshot/format/records.hpp"

#include <algorithm>
#include <set>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "snapshot/format/cut_record.hpp"
#include "snapshot/format/format.hpp"
#include "snapshot/model/cluster_grid.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<MemoryKind, 6> memory_kind_names{
    {"device", "managed", "pinned-host", "device-variable", "constant-variable", "heap"}};
constexpr EnumNames<Bounds, 3> bounds_names{{"allocation", "block", "margin"}};

/// No address space is wider, and adding addresses and sizes below this limit cannot overflow.
constexpr std::uint64_t address_limit = std::uint64_t{1} << 57;
constexpr std::uint64_t heap_address_limit = std::uint64_t{1} << 63;

Json blob_record(const Blob& blob, ChunkPack& pack) {
  return {{"size", blob.size()}, {"root", to_string(store_blob(pack, blob))}};
}

/// Reads the blobs of one record, and limits their total size.
class BlobLoader {
 public:
  BlobLoader(BlobTreeReader& trees, std::uint64_t max_data)
      : trees_(trees), pages_left_(max_data / page_size) {}

  Blob load(const Json& record, std::uint64_t largest) {
    const auto root = parse_digest(record.at("root").get<std::string>());
    if (!root) {
      throw InputError("a \"root\" is not 32 hexadecimal digits");
    }
    return trees_.load(unsigned_from(record.at("size"), largest), *root, pages_left_);
  }

 private:
  BlobTreeReader& trees_;
  std::uint64_t pages_left_;
};

const Json& array_at(const Json& record, const char* key) {
  static const Json none = Json::array();
  const Json& value = record.contains(key) ? record.at(key) : none;
  if (!value.is_array()) {
    throw InputError("\"{}\" is not a list", key);
  }
  return value;
}

Json source_file_record(const SourceFile& file, ChunkPack& pack) {
  Json record{{"name", file.name},
              {"text", blob_record(Blob::from_bytes(bytes_of(file.text)), pack)}};
  set_if_present(record, "includes", file.includes);
  return record;
}

SourceFile source_file_from(const Json& record, BlobLoader& blobs, std::uint64_t& bytes_left) {
  const Blob text = blobs.load(record.at("text"), bytes_left);
  bytes_left -= text.size();
  SourceFile file{.name = record.at("name"), .text = std::string(text_of(text.read_all()))};
  get_if_present(record, "includes", file.includes);
  return file;
}

std::string hex_of(ByteSpan bytes) {
  std::string text;
  for (const std::byte byte : bytes) {
    text += fmt::format("{:02x}", std::to_integer<int>(byte));
  }
  return text;
}

Bytes bytes_from_hex(std::string_view text) {
  Bytes bytes;
  for (std::size_t at = 0; at < text.size(); at += 2) {
    const auto value = parse_unsigned(fmt::format("0x{}", text.substr(at, 2)));
    if (!value || at + 1 == text.size()) {
      throw InputError("\"parameter_bytes\" is not pairs of hexadecimal digits");
    }
    bytes.push_back(static_cast<std::byte>(*value));
  }
  return bytes;
}

Json parameter_record(const Parameter& parameter) {
  Json record{{"offset", parameter.offset}, {"size", parameter.size}};
  set_if_present(record, "name", parameter.name);
  for (const Field& field : parameter.fields) {
    Json entry{{"offset", field.offset},
               {"type", field.is_pointer ? "pointer" : to_string(field.type)}};
    set_if_present(entry, "name", field.name);
    record["fields"].push_back(entry);
  }
  return record;
}

Parameter parameter_from(const Json& record, std::size_t total_bytes) {
  Parameter parameter{.offset = u32_from(record.at("offset")), .size = u32_from(record.at("size"))};
  if (!fits_within(parameter.offset, parameter.size, total_bytes)) {
    throw InputError("a parameter lies outside \"parameter_bytes\"");
  }
  get_if_present(record, "name", parameter.name);
  for (const Json& entry : array_at(record, "fields")) {
    Field field{.offset = u32_from(entry.at("offset")),
                .is_pointer = entry.at("type") == "pointer"};
    field.type = field.is_pointer ? ElementType::U64 : element_type_from(entry.at("type"));
    if (!fits_within(field.offset, size_of(field.type), parameter.size)) {
      throw InputError("a field lies outside its parameter");
    }
    get_if_present(entry, "name", field.name);
    parameter.fields.push_back(field);
  }
  return parameter;
}

Json buffer_record(const Buffer& buffer, ChunkPack& pack) {
  Json record{{"name", buffer.name},
              {"address", buffer.address},
              {"kind", to_string(buffer.kind)},
              {"contents", blob_record(buffer.contents, pack)}};
  if (buffer.type) {
    record["element_type"] = to_string(*buffer.type);
  }
  set_if_present(record, "view", buffer.view);
  set_if_present(record, "symbol", buffer.symbol);
  if (buffer.poisoned) {
    record["poisoned"] = true;
  }
  if (buffer.bounds != Bounds::Allocation) {
    record["bounds"] = bounds_names.name(buffer.bounds);
  }
  return record;
}

Buffer buffer_from(const Json& record, BlobLoader& blobs) {
  Buffer buffer{.name = record.at("name"),
                .address = record.at("address").get<DeviceAddress>(),
                .contents = blobs.load(record.at("contents"), largest_buffer)};
  const auto kind = memory_kind_names.parse(record.at("kind").get<std::string>());
  // The CPU's malloc uses addresses that no GPU has.
  const std::uint64_t limit = kind == MemoryKind::Heap ? heap_address_limit : address_limit;
  if (!kind || buffer.name.empty() || buffer.address.value == 0 || buffer.address.value >= limit) {
    throw InputError("the buffer '{}' has an impossible name, kind or address", buffer.name);
  }
  buffer.kind = *kind;
  if (record.contains("element_type")) {
    buffer.type = element_type_from(record.at("element_type"));
  }
  get_if_present(record, "view", buffer.view);
  get_if_present(record, "symbol", buffer.symbol);
  get_if_present(record, "poisoned", buffer.poisoned);
  buffer.bounds = bounds_names.parse(record.value("bounds", "")).value_or(Bounds::Allocation);
  return buffer;
}

void check_buffers_are_distinct(const std::vector<Buffer>& buffers) {
  std::set<std::string_view> names;
  std::multimap<DeviceAddress, const Buffer*> by_address;
  for (const Buffer& buffer : buffers) {
    if (!names.insert(buffer.name).second) {
      throw InputError("two buffers are named '{}'", buffer.name);
    }
    by_address.emplace(buffer.address, &buffer);
  }
  const auto overlap =
      std::ranges::adjacent_find(by_address, [](const auto& low, const auto& high) {
        return low.first == high.first || low.first + low.second->size() > high.first;
      });
  if (overlap != by_address.end()) {
    throw InputError("the buffers '{}' and '{}' overlap", overlap->second->name,
                     std::next(overlap)->second->name);
  }
}

}  // namespace

std::string_view to_string(MemoryKind kind) { return memory_kind_names.name(kind); }

Json origin_record(const Origin& origin) {
  return {{"type", "origin"},          {"producer", origin.producer},   {"created", origin.created},
          {"command", origin.command}, {"arguments", origin.arguments}, {"device", origin.device},
          {"toolkit", origin.toolkit}};
}

Origin origin_from(const Json& record) {
  return {.command = record.at("command"),
          .arguments = record.at("arguments").get<std::vector<std::string>>(),
          .device = record.at("device").get<DeviceInfo>(),
          .toolkit = record.at("toolkit"),
          .producer = record.at("producer"),
          .created = record.at("created")};
}

Json code_record(const Code& code, ChunkPack& pack) {
  Json record{{"type", "code"}, {"name", code.name}};
  set_if_present(record, "compiler", code.compiler);
  if (code.has_binary()) {
    record["binary"] = blob_record(code.binary, pack);
  }
  if (code.has_ptx()) {
    record["ptx"] = blob_record(code.ptx, pack);
  }
  if (code.source) {
    Json source{{"main", source_file_record(code.source->main, pack)}};
    for (const SourceFile& header : code.source->headers) {
      source["headers"].push_back(source_file_record(header, pack));
    }
    set_if_present(source, "defines", code.source->defines);
    set_if_present(source, "options", code.source->options);
    set_if_present(source, "instantiations", code.source->instantiations);
    record["source"] = source;
  }
  for (const SourceFile& listing : code.listings) {
    record["listings"].push_back(source_file_record(listing, pack));
  }
  return record;
}

Code code_from(const Json& record, BlobTreeReader& trees) {
  BlobLoader blobs(trees, 3 * largest_code_file);
  Code code{.name = record.at("name")};
  get_if_present(record, "compiler", code.compiler);
  if (record.contains("binary")) {
    code.binary = blobs.load(record.at("binary"), largest_code_file);
  }
  if (record.contains("ptx")) {
    code.ptx = blobs.load(record.at("ptx"), largest_code_file);
  }
  std::uint64_t bytes_left = largest_code_file;
  for (const Json& listing : array_at(record, "listings")) {
    code.listings.push_back(source_file_from(listing, blobs, bytes_left));
  }
  if (record.contains("source")) {
    const Json& listed = record.at("source");
    Source source{.main = source_file_from(listed.at("main"), blobs, bytes_left)};
    for (const Json& header : array_at(listed, "headers")) {
      source.headers.push_back(source_file_from(header, blobs, bytes_left));
    }
    get_if_present(listed, "defines", source.defines);
    get_if_present(listed, "options", source.options);
    get_if_present(listed, "instantiations", source.instantiations);
    code.source = std::move(source);
  }
  return code;
}

Json operator_record(const Operator& step) {
  Json record{{"type", "operator"}};
  record.update(Json(step));
  return record;
}

Json fingerprinted_record(const FingerprintedOperator& step) {
  Json record = operator_record(step.op);
  record["type"] = "fingerprinted";
  record["kernels"] = step.kernels;
  return record;
}

FingerprintedOperator fingerprinted_from(const Json& record) {
  return {record.get<Operator>(), record.at("kernels").get<std::vector<std::string>>()};
}

Json fingerprints_record(std::span<const Fingerprint> batch, ChunkPack& pack) {
  return {{"type", "fingerprints"},
          {"entries", blob_record(Blob::from_bytes(std::as_bytes(batch)), pack)}};
}

std::vector<Fingerprint> fingerprints_from(const Json& record, BlobTreeReader& trees) {
  constexpr std::uint64_t largest_batch = 256 * mib;
  const Blob entries = BlobLoader(trees, largest_batch).load(record.at("entries"), largest_batch);
  if (entries.size() % sizeof(Fingerprint) != 0) {
    throw InputError("\"entries\" is not a whole number of fingerprints");
  }
  std::vector<Fingerprint> batch(entries.size() / sizeof(Fingerprint));
  entries.read(0, std::as_writable_bytes(std::span(batch)));
  return batch;
}

Json launch_record(const Launch& launch, std::uint64_t code, ChunkPack& pack) {
  Json record{{"type", "launch"}, {"kernel", launch.kernel}, {"code", code}};
  record.update(Json(launch.shape));
  if (launch.stack_bytes != 0) {
    record["stack_bytes"] = launch.stack_bytes;
  }
  if (launch.heap_bytes != 0) {
    record["heap_bytes"] = launch.heap_bytes;
  }
  if (launch.order != LaunchOrder()) {
    record["order"] = launch.order;
  }
  record["parameter_bytes"] = hex_of(launch.parameter_bytes);
  record["parameters"] = Json::array();
  for (const Parameter& parameter : launch.parameters) {
    record["parameters"].push_back(parameter_record(parameter));
  }
  record["buffers"] = Json::array();
  for (const Buffer& buffer : launch.buffers) {
    record["buffers"].push_back(buffer_record(buffer, pack));
  }
  set_if_present(record, "textures", launch.textures);
  set_if_present(record, "gaps", launch.gaps);
  if (launch.op) {
    record["operator"] = launch.op->id;
  }
  add_cut_to_record(launch, record);
  return record;
}

Launch launch_from(const Json& record, std::shared_ptr<const Code> code, BlobTreeReader& trees) {
  Launch launch{.code = std::move(code),
                .kernel = record.at("kernel"),
                .shape = record.get<LaunchShape>(),
                .stack_bytes = u32_from(record.value("stack_bytes", Json(0))),
                .heap_bytes = unsigned_from(record.value("heap_bytes", Json(0))),
                .parameter_bytes = bytes_from_hex(record.at("parameter_bytes").get<std::string>())};
  constexpr std::size_t max_parameter_bytes = 32 * kib;
  if (std::max(launch.parameter_bytes.size(), array_at(record, "parameters").size()) >
      max_parameter_bytes) {
    throw InputError("the launch has more parameters than any kernel takes");
  }
  for (const Json& parameter : array_at(record, "parameters")) {
    launch.parameters.push_back(parameter_from(parameter, launch.parameter_bytes.size()));
  }
  BlobLoader blobs(trees, max_data_in_a_launch);
  for (const Json& buffer : array_at(record, "buffers")) {
    launch.buffers.push_back(buffer_from(buffer, blobs));
  }
  check_buffers_are_distinct(launch.buffers);
  get_if_present(record, "gaps", launch.gaps);
  get_if_present(record, "order", launch.order);
  get_if_present(record, "textures", launch.textures);
  launch.shape = shape_in_blocks(launch);
  read_cut_from_record(record, launch);
  return launch;
}

Json provenance_keys(const Provenance& provenance) {
  Json keys = Json::object();
  set_if_present(keys, "sequence", provenance.sequence);
  set_if_present(keys, "graph_node", provenance.graph_node);
  set_if_present(keys, "call_site", provenance.call_site);
  for (const Transfer& transfer : provenance.transfers) {
    Json entry{{"to", transfer.to}, {"size", transfer.size}};
    set_if_present(entry, "from", transfer.from);
    keys["transfers"].push_back(entry);
  }
  set_if_present(keys, "log", provenance.log);
  return keys;
}

Provenance provenance_from(const Json& record) {
  Provenance provenance;
  get_if_present(record, "sequence", provenance.sequence);
  get_if_present(record, "graph_node", provenance.graph_node);
  get_if_present(record, "call_site", provenance.call_site);
  for (const Json& entry : array_at(record, "transfers")) {
    Transfer transfer{entry.at("to").get<DeviceAddress>(),
                      unsigned_from(entry.at("size"), address_limit)};
    get_if_present(entry, "from", transfer.from);
    if (std::max(transfer.to, transfer.from.value_or(transfer.to)).value >= address_limit) {
      throw InputError("a transfer has an impossible address");
    }
    provenance.transfers.push_back(transfer);
  }
  get_if_present(record, "log", provenance.log);
  return provenance;
}

namespace {

Json trace_record(const StoredTrace& trace, ChunkPack& pack) {
  Json record{{"hashes", blob_record(trace.hashes, pack)},
              {"light", trace.is_light},
              {"repeatable", trace.is_repeatable}};
  for (const TracedThreads& threads : trace.threads) {
    record["threads"].push_back({{"first", threads.first},
                                 {"count", threads.count},
                                 {"records", blob_record(threads.records, pack)}});
  }
  if (trace.stores) {
    record["stores"] = blob_record(*trace.stores, pack);
    for (const auto& [begin, end] : trace.blocks_with_stores) {
      record["blocks"].push_back({{"first", begin}, {"count", end - begin}});
    }
  }
  set_if_present(record, "problem", trace.problem);
  return record;
}

StoredTrace trace_from(const Json& record, BlobLoader& blobs) {
  StoredTrace trace{.hashes = blobs.load(record.at("hashes"), 16 * gib)};
  for (const Json& threads : array_at(record, "threads")) {
    trace.threads.push_back({unsigned_from(threads.at("first"), UINT32_MAX),
                             unsigned_from(threads.at("count"), UINT32_MAX),
                             blobs.load(threads.at("records"), 256 * mib)});
  }
  if (record.contains("stores")) {
    trace.stores = blobs.load(record.at("stores"), 256 * mib);
  }
  for (const Json& blocks : array_at(record, "blocks")) {
    const std::uint64_t first = unsigned_from(blocks.at("first"), UINT32_MAX);
    trace.blocks_with_stores.push_back(
        {first, first + unsigned_from(blocks.at("count"), UINT32_MAX)});
  }
  get_if_present(record, "light", trace.is_light);
  get_if_present(record, "repeatable", trace.is_repeatable);
  get_if_present(record, "problem", trace.problem);
  return trace;
}

}  // namespace

Json outcome_record(const Launch& launch, const Outcome& outcome, ChunkPack& pack) {
  Json record{{"type", "outcome"}};
  set_if_present(record, "fault", outcome.fault);
  record["changed"] = Json::array();
  for (const auto& [place, contents] : outcome.changed) {
    record["changed"].push_back(
        {{"buffer", launch.buffers[place].name}, {"contents", blob_record(contents, pack)}});
  }
  set_if_present(record, "findings", outcome.findings);
  set_if_present(record, "printed", outcome.printed.substr(0, max_saved_printed_bytes));
  if (!outcome.printed.empty()) {
    record["printed_digest"] = to_string(outcome.printed_digest ? *outcome.printed_digest
                                                                : digest_of_lines(outcome.printed));
  }
  set_if_present(record, "notes", outcome.notes);
  set_if_present(record, "milliseconds", outcome.milliseconds);
  if (outcome.trace) {
    record["trace"] = trace_record(*outcome.trace, pack);
  }
  return record;
}

Outcome outcome_from(const Json& record, const Launch& launch, BlobTreeReader& trees) {
  Outcome outcome;
  BlobLoader blobs(trees, max_data_in_a_launch);
  std::map<std::string_view, const Buffer*> buffers;
  for (const Buffer& buffer : launch.buffers) {
    buffers[buffer.name] = &buffer;
  }
  for (const Json& change : array_at(record, "changed")) {
    const std::string name = change.at("buffer");
    const Buffer* buffer = buffers.contains(name) ? buffers.at(name) : nullptr;
    Blob contents = blobs.load(change.at("contents"), largest_buffer);
    if (!buffer || buffer->size() != contents.size()) {
      throw InputError("its launch has no buffer '{}' of {} bytes", name, contents.size());
    }
    outcome.changed[static_cast<std::size_t>(buffer - launch.buffers.data())] = std::move(contents);
  }
  get_if_present(record, "fault", outcome.fault);
  get_if_present(record, "findings", outcome.findings);
  get_if_present(record, "printed", outcome.printed);
  outcome.printed_digest = parse_digest(record.value("printed_digest", ""));
  get_if_present(record, "notes", outcome.notes);
  get_if_present(record, "milliseconds", outcome.milliseconds);
  if (record.contains("trace")) {
    outcome.trace = trace_from(record.at("trace"), blobs);
  }
  return outcome;
}

}  // namespace ptxstep
