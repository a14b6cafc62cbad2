// The builtins on bits. eval/Arithmetic.cpp must give the same answers.
#include "codegen/Emitter.h"

#include <llvm/IR/PatternMatch.h>

namespace krn {

namespace intrinsic = llvm::Intrinsic;

llvm::Value *Emitter::emitInteger(Builtin builtin, llvm::Value *left, llvm::Value *right) {
  switch (builtin) {
  case Builtin::AddInt: return builder.CreateAdd(left, right);
  case Builtin::SubInt: return builder.CreateSub(left, right);
  case Builtin::MulInt: return builder.CreateMul(left, right);
  case Builtin::SdivInt: return builder.CreateSDiv(left, right);
  case Builtin::UdivInt: return builder.CreateUDiv(left, right);
  case Builtin::SremInt: return builder.CreateSRem(left, right);
  case Builtin::UremInt: return builder.CreateURem(left, right);
  case Builtin::SmulhInt:
  case Builtin::UmulhInt: {
    unsigned width = left->getType()->getIntegerBitWidth();
    auto widen = [&](llvm::Value *value) {
      return builder.CreateIntCast(value, builder.getIntNTy(2 * width), builtin == Builtin::SmulhInt);
    };
    return builder.CreateTrunc(builder.CreateLShr(builder.CreateMul(widen(left), widen(right)), width),
                               left->getType());
  }
  case Builtin::ShlInt: return builder.CreateShl(left, right);
  case Builtin::LshrInt: return builder.CreateLShr(left, right);
  case Builtin::AshrInt: return builder.CreateAShr(left, right);
  case Builtin::AndInt: return builder.CreateAnd(left, right);
  case Builtin::OrInt: return builder.CreateOr(left, right);
  case Builtin::XorInt: return builder.CreateXor(left, right);
  case Builtin::NotInt: return builder.CreateNot(left);
  case Builtin::EqInt: return builder.CreateICmpEQ(left, right);
  case Builtin::SltInt: return builder.CreateICmpSLT(left, right);
  case Builtin::SleInt: return builder.CreateICmpSLE(left, right);
  case Builtin::UltInt: return builder.CreateICmpULT(left, right);
  case Builtin::UleInt: return builder.CreateICmpULE(left, right);
  case Builtin::CtpopInt: return builder.CreateUnaryIntrinsic(intrinsic::ctpop, left);
  case Builtin::CtlzInt: return builder.CreateBinaryIntrinsic(intrinsic::ctlz, left, builder.getFalse());
  case Builtin::CttzInt: return builder.CreateBinaryIntrinsic(intrinsic::cttz, left, builder.getFalse());
  case Builtin::BswapInt:
    return left->getType()->getIntegerBitWidth() <= 8 ? left : builder.CreateUnaryIntrinsic(intrinsic::bswap, left);
  default: return builder.CreateUnaryIntrinsic(intrinsic::bitreverse, left);
  }
}

/// Device code fuses a product into the sum that uses it, as CUDA does. Deciding that here, with calls inlined and
/// before any optimisation, makes both devices and every variant of a kernel round alike.
llvm::Value *Emitter::emitSum(llvm::Value *left, llvm::Value *right, bool subtract) {
  using namespace llvm::PatternMatch;
  for (bool second : {false, true}) {
    llvm::Value *product = second ? right : left, *other = second ? left : right, *a = nullptr, *b = nullptr;
    bool negated = match(product, m_FNeg(m_FMul(m_Value(a), m_Value(b))));
    if (!unit.device || !(negated || match(product, m_FMul(m_Value(a), m_Value(b)))))
      continue;
    return builder.CreateFMA(negated != (second && subtract) ? builder.CreateFNeg(a) : a, b,
                             subtract && !second ? builder.CreateFNeg(other) : other);
  }
  return subtract ? builder.CreateFSub(left, right) : builder.CreateFAdd(left, right);
}

llvm::Value *Emitter::emitFloat(Builtin builtin, const Scalars &operands) {
  llvm::Value *left = operands[0], *right = operands.back();
  bool approximate = unit.device && unit.device->fastMath && left->getType()->isFloatTy();
  switch (builtin) {
  case Builtin::AddFloat:
  case Builtin::SubFloat: return emitSum(left, right, builtin == Builtin::SubFloat);
  case Builtin::MulFloat: return builder.CreateFMul(left, right);
  case Builtin::DivFloat:
    return approximate ? unit.target.math(builder, "div", operands, true) : builder.CreateFDiv(left, right);
  case Builtin::MinFloat: return builder.CreateMinimum(left, right);
  case Builtin::MaxFloat: return builder.CreateMaximum(left, right);
  case Builtin::CopysignFloat: return builder.CreateCopySign(left, right);
  case Builtin::EqFloat: return builder.CreateFCmpOEQ(left, right);
  case Builtin::LtFloat: return builder.CreateFCmpOLT(left, right);
  case Builtin::LeFloat: return builder.CreateFCmpOLE(left, right);
  case Builtin::NegFloat: return builder.CreateFNeg(left);
  case Builtin::AbsFloat: return builder.CreateUnaryIntrinsic(intrinsic::fabs, left);
  case Builtin::SqrtFloat:
    return approximate ? unit.target.math(builder, "sqrt", operands, true)
                       : builder.CreateUnaryIntrinsic(intrinsic::sqrt, left);
  case Builtin::FloorFloat: return builder.CreateUnaryIntrinsic(intrinsic::floor, left);
  case Builtin::CeilFloat: return builder.CreateUnaryIntrinsic(intrinsic::ceil, left);
  case Builtin::TruncFloat: return builder.CreateUnaryIntrinsic(intrinsic::trunc, left);
  case Builtin::RintFloat: return builder.CreateUnaryIntrinsic(intrinsic::roundeven, left);
  default: return builder.CreateFMA(left, operands[1], right);
  }
}

Item Emitter::emitBits(Builtin builtin, const Items &arguments, Abstract result) {
  const Type *type = result.type();
  if (builtin == Builtin::Bitcast && !(type->isPrimitive() && arguments[1].type.type()->isPrimitive()))
    return load(type, spill(arguments[1]), 8);
  bool hasSelector = (builtin >= Builtin::TruncInt && builtin <= Builtin::Fpconvert) || builtin == Builtin::Libm ||
                     builtin == Builtin::Approximate;
  Scalars operands;
  for (const Item &argument : llvm::drop_begin(arguments, hasSelector))
    operands.push_back(scalarOf(argument));
  llvm::Type *target = unit.leavesOf(type)[0].type;
  llvm::Value *first = operands[0], *value = nullptr;
  switch (builtin) {
  case Builtin::Bitcast:
    if (first->getType()->isPointerTy() && target->isPointerTy()) {
      value = first->getType() == target ? first : builder.CreateIntToPtr(asInteger(first), target);
      break;
    }
    [[fallthrough]];
  case Builtin::TruncInt:
  case Builtin::ZextInt:
    value =
        fromInteger(builder.CreateZExtOrTrunc(asInteger(first), builder.getIntNTy(8 * type->layout().size)), target);
    break;
  case Builtin::SextInt:
    value =
        fromInteger(builder.CreateSExtOrTrunc(asInteger(first), builder.getIntNTy(8 * type->layout().size)), target);
    break;
  case Builtin::Sitofp: value = builder.CreateSIToFP(first, target); break;
  case Builtin::Uitofp: value = builder.CreateUIToFP(first, target); break;
  case Builtin::Fptosi: value = builder.CreateFreeze(builder.CreateFPToSI(first, target)); break;
  case Builtin::Fptoui: value = builder.CreateFreeze(builder.CreateFPToUI(first, target)); break;
  case Builtin::Fpconvert: value = builder.CreateFPCast(first, target); break;
  case Builtin::Offset: value = builder.CreatePtrAdd(first, operands[1]); break;
  case Builtin::Libm:
  case Builtin::Approximate:
    value = unit.target.math(builder, arguments[0].type.constant().asSymbol().text(), operands,
                             builtin == Builtin::Approximate || (unit.device && unit.device->fastMath));
    break;
  default:
    value = builtin <= Builtin::BitreverseInt
                ? fromInteger(emitInteger(builtin, asInteger(first), asInteger(operands.back())), target)
                : emitFloat(builtin, operands);
  }
  return {result, {value}};
}

} // namespace krn
