#include "check/machine/loaded_code.hpp"

#include <algorithm>

namespace ptxstep::ptx {

Pc LoadedCode::pc_at(int distance) const {
  for (std::size_t i = 0; i < std::min(starts_.size(), code_.functions().size()); ++i) {
    const MachineCode::Function& function = code_.functions()[i];
    // Patches report only the low half of a distance.
    if (const Pc offset = static_cast<Pc>(distance - starts_[i].value_or(0));
        starts_[i] && offset < function.code.size()) {
      return function.first_pc + offset;
    }
  }
  return static_cast<Pc>(distance);
}

int LoadedCode::distance_of(Pc pc) const {
  const MachineCode::Function* function = code_.function_at(pc);
  const auto number = static_cast<std::size_t>(function - code_.functions().data());
  return static_cast<int>(starts_.at(number).value_or(function->first_pc) + pc -
                          function->first_pc);
}

CodeLocation LoadedCode::location_of(Pc pc) const {
  const MachineCode::Line line = code_.line_at(pc);
  return {.file = line.file, .line = line.number, .offset = pc};
}

std::uint64_t LoadedCode::place_number(Pc pc) const {
  const MachineCode::Line line = code_.line_at(pc);
  if (line.number == 0) {
    return pc;
  }
  const auto file = static_cast<std::size_t>(std::ranges::find(files_, line.file) - files_.begin());
  if (file == files_.size()) {
    files_.push_back(line.file);
  }
  return (file + 1) << 32U | line.number;
}

Pc LoadedCode::end_of_kernel() const {
  return static_cast<Pc>(code_.functions().front().code.size());
}

}  // namespace ptxstep::ptx
