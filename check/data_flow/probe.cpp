#include "check/data_flow/probe.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

using RegisterValues = std::vector<std::array<std::uint64_t, warp_size>>;

/// The width of a whole lane, including the bits above a narrow value.
std::uint32_t lane_bytes_of(const ShadowedRegister& used) {
  return used.width == 0 ? 0 : std::max<std::uint32_t>(used.width, 4);
}

void save_registers(RegisterFile file, const std::vector<ShadowedRegister>& registers,
                    RegisterValues& values) {
  for (const ShadowedRegister& used : registers) {
    auto& saved = values.emplace_back();
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      saved[lane] = file.get_bits(used.slot, lane, lane_bytes_of(used));
    }
  }
}

void restore_registers(RegisterFile file, const std::vector<ShadowedRegister>& registers,
                       std::span<const RegisterValues::value_type> values) {
  for (std::size_t i = 0; i < registers.size(); ++i) {
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      file.set_bits(registers[i].slot, lane, lane_bytes_of(registers[i]), values[i][lane]);
    }
  }
}

/// The test values: zeros, all ones (a NaN in every format), and bits that alternate by operand.
std::uint64_t disturbance(unsigned round, std::size_t operand) {
  constexpr std::uint64_t mixed = 0x3DB63DB53DB63DB5;
  return std::array<std::uint64_t, 3>{0, UINT64_MAX, operand % 2 == 0 ? mixed : ~mixed}.at(round);
}

}  // namespace

void Probe::begin(const Execution& execution) {
  const Rule& rule = *execution.rule;
  inputs_.clear();
  unwritten_.clear();
  stored_.clear();
  overwritten_.clear();
  save_registers(execution.registers, rule.sources, inputs_);
  save_registers(execution.registers, rule.addresses, inputs_);
}

void Probe::disturb(const Execution& execution, unsigned round) const {
  const std::vector<ShadowedRegister>& sources = execution.rule->sources;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    for (const unsigned lane :
         Lanes(execution.lanes & execution.shadows->unwritten(sources[i].index))) {
      std::uint64_t mask = 0;
      for (const unsigned byte : Lanes(execution.source_tag(i, lane).unwritten_bytes())) {
        mask |= 0xFFULL << (8 * byte);
      }
      mask &= sources[i].width == 0 ? 1 : UINT64_MAX;
      execution.registers.set_bits(sources[i].slot, lane, lane_bytes_of(sources[i]),
                                   (inputs_[i][lane] & ~mask) | (disturbance(round, i) & mask));
    }
  }
  for (std::byte* byte : unwritten_) {
    *byte = static_cast<std::byte>(disturbance(round, 0));
  }
}

void Probe::compare(const Execution& execution, const std::vector<LaneValues>& results,
                    const Bytes& stored) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const ShadowedRegister& result = execution.rule->results[i];
    for (const unsigned lane : Lanes(execution.lanes)) {
      const std::uint64_t changed =
          execution.registers.get_bits(result.slot, lane, lane_bytes_of(result)) ^ results[i][lane];
      for (const unsigned byte : Lanes(changed != 0 ? result.all_bytes() : 0)) {
        results_[i][lane] |= (changed >> (8 * byte) & 0xFFU) != 0 ? 1U << byte : 0;
      }
    }
  }
  std::size_t place = 0;
  for (const MutableByteSpan bytes : stored_) {
    for (std::byte& byte : bytes) {
      if (std::exchange(byte, stored[place]) != stored[place]) {
        stored_dependence_[place] = true;
      }
      ++place;
    }
  }
}

void Probe::run(const Execution& execution, const std::function<void()>& run_again) {
  const Rule& rule = *execution.rule;
  const RegisterFile file = execution.registers;
  RegisterValues results;
  save_registers(file, rule.results, results);
  Bytes stored;
  for (const MutableByteSpan bytes : stored_) {
    stored.insert(stored.end(), bytes.begin(), bytes.end());
  }
  Bytes unwritten;
  for (const std::byte* byte : unwritten_) {
    unwritten.push_back(*byte);
  }
  results_.assign(results.size(), {});
  stored_dependence_.assign(stored.size(), false);

  const auto restore_inputs = [&] {
    restore_registers(file, rule.sources, inputs_);
    restore_registers(file, rule.addresses, std::span(inputs_).subspan(rule.sources.size()));
  };
  for (unsigned round = 0; round < 3; ++round) {
    restore_inputs();
    const std::byte* before = overwritten_.data();
    for (const MutableByteSpan bytes : stored_) {
      std::copy_n(std::exchange(before, before + bytes.size()), bytes.size(), bytes.begin());
    }
    disturb(execution, round);
    try {
      run_again();
    } catch (const std::exception&) {
      // Some descriptors and sparse metadata are rejected. Treat every byte as dependent then.
      for (auto& lanes : results_) {
        lanes.fill(Tag::all_bytes);
      }
    }
    compare(execution, results, stored);
  }
  restore_inputs();
  restore_registers(file, rule.results, results);
  for (std::size_t i = 0; i < unwritten_.size(); ++i) {
    *unwritten_[i] = unwritten[i];
  }
}

}  // namespace ptxstep::ptx
