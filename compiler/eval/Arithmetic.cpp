// The builtins on bits. codegen/Arithmetic.cpp must give the same answers.
#include "eval/Interpreter.h"

#include <bit>
#include <cmath>
#include <dlfcn.h>
#include <llvm/Support/MathExtras.h>

namespace krn {
namespace {

unsigned widthOf(const Type *type) { return type == core.boolean ? 1 : 8 * type->name->primitiveBytes; }
Value integer(const Type *type, uint64_t bits) {
  return Value::ofBits(type, bits & llvm::maskTrailingOnes<uint64_t>(widthOf(type)));
}
int64_t signedOf(const Value &value) { return llvm::SignExtend64(value.bits(), widthOf(value.type())); }

double doubleOf(const Value &value) {
  return value.type() == core.float64   ? value.as<double>()
         : value.type() == core.float32 ? value.as<float>()
                                        : static_cast<double>(value.as<_Float16>());
}

/// Rounds once. A sum, product, quotient or root of narrower floats, done in `double`, rounds to the right value.
template <typename Number>
Value floating(const Type *type, Number value) {
  if (type == core.float64)
    return floatValue(static_cast<double>(value));
  return Value::ofBits(type, type == core.float32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                                  : std::bit_cast<uint16_t>(static_cast<_Float16>(value)));
}

Value evaluateInteger(Builtin builtin, const Value &left, const Value &right) {
  const Type *type = left.type();
  unsigned width = widthOf(type);
  uint64_t a = left.bits(), b = right.bits();
  int64_t sa = signedOf(left), sb = signedOf(right);
  switch (builtin) {
  case Builtin::AddInt: return integer(type, a + b);
  case Builtin::SubInt: return integer(type, a - b);
  case Builtin::MulInt: return integer(type, a * b);
  case Builtin::SdivInt: return integer(type, sb == 0 ? 0 : sb == -1 ? -a : sa / sb);
  case Builtin::SremInt: return integer(type, sb == 0 || sb == -1 ? 0 : sa % sb);
  case Builtin::UdivInt: return integer(type, b ? a / b : 0);
  case Builtin::UremInt: return integer(type, b ? a % b : 0);
  case Builtin::SmulhInt: return integer(type, static_cast<uint64_t>(static_cast<__int128_t>(sa) * sb >> width));
  case Builtin::UmulhInt: return integer(type, static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> width));
  case Builtin::ShlInt: return integer(type, a << b % width);
  case Builtin::LshrInt: return integer(type, a >> b % width);
  case Builtin::AshrInt: return integer(type, sa >> b % width);
  case Builtin::AndInt: return integer(type, a & b);
  case Builtin::OrInt: return integer(type, a | b);
  case Builtin::XorInt: return integer(type, a ^ b);
  case Builtin::NotInt: return integer(type, ~a);
  case Builtin::EqInt: return boolValue(a == b);
  case Builtin::SltInt: return boolValue(sa < sb);
  case Builtin::SleInt: return boolValue(sa <= sb);
  case Builtin::UltInt: return boolValue(a < b);
  case Builtin::UleInt: return boolValue(a <= b);
  case Builtin::CtpopInt: return integer(type, std::popcount(a));
  case Builtin::CtlzInt: return integer(type, std::countl_zero(a) - (64 - width));
  case Builtin::CttzInt: return integer(type, std::min<unsigned>(std::countr_zero(a), width));
  case Builtin::BswapInt: return integer(type, llvm::byteswap(a) >> (64 - width));
  default: return integer(type, llvm::reverseBits(a) >> (64 - width));
  }
}

Value evaluateConversion(Builtin builtin, const Type *type, const Value &value) {
  switch (builtin) {
  case Builtin::SextInt: return integer(type, signedOf(value));
  case Builtin::Bitcast: return Value::load(type, value.data());
  case Builtin::Sitofp: return floating(type, signedOf(value));
  case Builtin::Uitofp: return floating(type, value.bits());
  case Builtin::Fpconvert: return floating(type, doubleOf(value));
  case Builtin::Fptosi:
  case Builtin::Fptoui: {
    double x = doubleOf(value);
    return integer(type, !(x >= -0x1p63 && x < 0x1p64) ? 0
                         : x < 0                       ? static_cast<int64_t>(x)
                                                       : static_cast<uint64_t>(x));
  }
  default: return integer(type, value.bits());
  }
}

Value evaluateFloat(Builtin builtin, Values arguments) {
  const Type *type = arguments[0].type();
  double a = doubleOf(arguments[0]), b = doubleOf(arguments[arguments.size() > 1]);
  uint64_t sign = uint64_t{1} << (widthOf(type) - 1), bits = arguments[0].bits();
  switch (builtin) {
  case Builtin::AddFloat: return floating(type, a + b);
  case Builtin::SubFloat: return floating(type, a - b);
  case Builtin::MulFloat: return floating(type, a * b);
  case Builtin::DivFloat: return floating(type, a / b);
  case Builtin::MinFloat: return arguments[!std::isnan(a) && (std::isnan(b) || b < a || (b == a && std::signbit(b)))];
  case Builtin::MaxFloat: return arguments[!std::isnan(a) && (std::isnan(b) || b > a || (b == a && std::signbit(a)))];
  case Builtin::CopysignFloat: return Value::ofBits(type, (bits & ~sign) | (arguments[1].bits() & sign));
  case Builtin::EqFloat: return boolValue(a == b);
  case Builtin::LtFloat: return boolValue(a < b);
  case Builtin::LeFloat: return boolValue(a <= b);
  case Builtin::NegFloat: return Value::ofBits(type, bits ^ sign);
  case Builtin::AbsFloat: return Value::ofBits(type, bits & ~sign);
  case Builtin::SqrtFloat: return floating(type, std::sqrt(a));
  case Builtin::FloorFloat: return floating(type, std::floor(a));
  case Builtin::CeilFloat: return floating(type, std::ceil(a));
  case Builtin::TruncFloat: return floating(type, std::trunc(a));
  case Builtin::RintFloat: return floating(type, std::nearbyint(a));
  default:
    if (type == core.float32)
      return floating(type, std::fmaf(arguments[0].as<float>(), arguments[1].as<float>(), arguments[2].as<float>()));
    return floating(type, std::fma(a, b, doubleOf(arguments[2])));
  }
}

template <typename Float>
Value callMath(void *function, Values operands) {
  if (operands.size() == 1)
    return floating(operands[0].type(), reinterpret_cast<Float (*)(Float)>(function)(operands[0].as<Float>()));
  return floating(operands[0].type(), reinterpret_cast<Float (*)(Float, Float)>(function)(operands[0].as<Float>(),
                                                                                          operands[1].as<Float>()));
}

Value evaluateMath(Values arguments) {
  Interpreter &interpreter = Interpreter::get();
  // The device has its own library, whose last bits differ.
  if (interpreter.side == Side::Device)
    return interpreter.overstep();
  std::string_view name = arguments[0].asSymbol().text();
  Values operands = arguments.subspan(1);
  const Type *type = operands[0].type();
  if (name == "div")
    return evaluateFloat(Builtin::DivFloat, operands);
  if (name == "rsqrt")
    return floating(type, 1 / std::sqrt(doubleOf(operands[0])));
  void *function = findMathFunction(name, type);
  if (!function || operands.size() > 2 || operands.back().type() != type)
    return interpreter.raiseError("there is no math function " + ticked(name) + " for these arguments");
  return type == core.float32 ? callMath<float>(function, operands) : callMath<double>(function, operands);
}

} // namespace

void *findMathFunction(std::string_view name, const Type *type) {
  static std::unordered_map<std::string, void *> known;
  auto [position, added] = known.try_emplace(std::string(name) + (type == core.float32 ? "f" : ""));
  if (added)
    position->second = dlsym(RTLD_DEFAULT, position->first.c_str());
  return type == core.float16 ? nullptr : position->second;
}

Value evaluateBits(Builtin builtin, Values arguments) {
  if (builtin <= Builtin::BitreverseInt)
    return evaluateInteger(builtin, arguments[0], arguments.back());
  if (builtin <= Builtin::Fpconvert)
    return evaluateConversion(builtin, arguments[0].asType(), arguments[1]);
  if (builtin <= Builtin::FmaFloat)
    return evaluateFloat(builtin, arguments);
  if (builtin == Builtin::Offset)
    return Value::ofBits(arguments[0].type(), arguments[0].bits() + arguments[1].bits());
  return evaluateMath(arguments);
}

} // namespace krn
