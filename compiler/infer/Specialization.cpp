#include "infer/Specialization.h"

namespace krn {

bool Specialization::skipsChecks(const Instruction &instruction) const {
  if (boundsPolicy != BoundsPolicy::AsWritten)
    return boundsPolicy == BoundsPolicy::Never;
  return instruction.inbounds || (inbounds && method->attributes.propagatesInbounds);
}

std::string toString(const Specialization &specialization, bool colour) {
  auto typeText = [&](Abstract value) {
    std::string text = "::" + toString(value);
    return colour && (value.isAny() || value.isUnion())
               ? (value.isAny() ? "\033[1;31m" : "\033[1;33m") + text + "\033[0m"
               : text;
  };
  std::string header = specialization.method ? callToString(typesOf(specialization.arguments)) : "top level";
  return header + typeText(specialization.result) + "\n" +
         toString(*specialization.code, [&](BlockId block, size_t index) -> std::optional<std::string> {
           if (specialization.isFolded || index >= specialization.blocks[block].steps.size())
             return std::nullopt;
           const Instruction &instruction = specialization.code->blocks[block].instructions[index];
           bool hasValue = instruction.result != kNoRegister && instruction.op != Op::Reset;
           return hasValue ? typeText(specialization.blocks[block].steps[index].result) : "";
         });
}

} // namespace krn
