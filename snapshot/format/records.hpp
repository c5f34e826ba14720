#pragma once

// Converts between the journal's records and the launch model.

#include <functional>

#include "snapshot/format/blob_tree.hpp"
#include "snapshot/format/origin.hpp"
#include "snapshot/model/fingerprint.hpp"
#include "snapshot/model/json.hpp"
#include "snapshot/model/provenance.hpp"

namespace ptxstep {

std::string_view to_string(MemoryKind kind);

// These build a record, and store in the pack any data that the record refers to.
Json origin_record(const Origin& origin);
Json code_record(const Code& code, ChunkPack& pack);
Json operator_record(const Operator& step);
Json fingerprinted_record(const FingerprintedOperator& step);
Json fingerprints_record(std::span<const Fingerprint> batch, ChunkPack& pack);
Json launch_record(const Launch& launch, std::uint64_t code, ChunkPack& pack);
Json outcome_record(const Launch& launch, const Outcome& outcome, ChunkPack& pack);

Json provenance_keys(const Provenance& provenance);

// These check everything that they read, and throw InputError or Json::exception.
Origin origin_from(const Json& record);
Code code_from(const Json& record, BlobTreeReader& trees);
Launch launch_from(const Json& record, std::shared_ptr<const Code> code, BlobTreeReader& trees);
FingerprintedOperator fingerprinted_from(const Json& record);
std::vector<Fingerprint> fingerprints_from(const Json& record, BlobTreeReader& trees);
Provenance provenance_from(const Json& record);
Outcome outcome_from(const Json& record, const Launch& launch, BlobTreeReader& trees);

}  // namespace ptxstep
