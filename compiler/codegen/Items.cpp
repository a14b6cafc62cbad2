// Values as lists of scalars: making, taking apart, converting, loading and storing.
#include "codegen/Emitter.h"

namespace krn {

using Hold = Item::Hold;

llvm::Value *Emitter::asInteger(llvm::Value *value) {
  llvm::Type *type = value->getType();
  return type->isPointerTy() ? builder.CreatePtrToInt(value, builder.getInt64Ty())
                             : builder.CreateBitCast(value, builder.getIntNTy(type->getScalarSizeInBits()));
}

llvm::Value *Emitter::fromInteger(llvm::Value *value, llvm::Type *type) {
  if (type->isPointerTy())
    return builder.CreateIntToPtr(value, type);
  return builder.CreateBitCast(builder.CreateZExtOrTrunc(value, builder.getIntNTy(type->getScalarSizeInBits())), type);
}

llvm::Constant *Emitter::constantBits(llvm::Type *type, const char *bytes) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, type->isPointerTy() ? sizeof bits : (type->getScalarSizeInBits() + 7) / 8);
  return llvm::cast<llvm::Constant>(fromInteger(builder.getInt64(bits), type));
}

Scalars Emitter::scalarsOf(const Item &item) {
  if (!item.type.isConstant())
    return item.scalars;
  Value value = item.type.constant();
  const Type *type = value.type();
  if (!type->isBits() && !unit.device)
    unit.table.values.push_back(value);
  uint64_t address = value.bits();
  const char *bytes = type->layout().isReference ? reinterpret_cast<const char *>(&address) : value.data();
  Scalars scalars;
  for (const Leaf &leaf : unit.leavesOf(type)) {
    uint64_t word = 0;
    if (leaf.kind == Leaf::Kind::Bits) {
      scalars.push_back(constantBits(leaf.type, bytes + leaf.offset));
      continue;
    }
    std::memcpy(&word, bytes + leaf.offset, sizeof word);
    if (unit.device && leaf.kind == Leaf::Kind::Object && word) {
      unit.sites.strings.push_back(Value::load(core.string, &word));
      auto number = static_cast<uint32_t>(unit.sites.strings.size() - 1);
      std::string text = std::string(reinterpret_cast<const char *>(&number), sizeof number) +
                         std::string(unit.sites.strings.back().asString());
      llvm::GlobalVariable *global = builder.CreateGlobalString(text, "krn_text", unit.target.addressSpace(1));
      global->setAlignment(llvm::Align(sizeof number));
      scalars.push_back(builder.CreateConstGEP1_64(builder.getInt8Ty(), builder.CreateAddrSpaceCast(global, leaf.type),
                                                   sizeof number));
      continue;
    }
    scalars.push_back(fromInteger(unit.device ? builder.getInt64(word) : tableWord(word), leaf.type));
  }
  return scalars;
}

/// Of an immutable struct.
Item Emitter::fieldOf(const Item &object, size_t index) {
  Abstract type = object.type.field(index);
  if (type.isConstant())
    return {type};
  const Layout &layout = object.type.type()->layout();
  size_t first = 0;
  for (size_t earlier = 0; earlier < index; ++earlier)
    first += unit.leavesOf(layout.fields[earlier].stored).size();
  Scalars all = scalarsOf(object);
  const Type *stored = layout.fields[index].stored;
  Scalars own(all.begin() + first, all.begin() + first + unit.leavesOf(stored).size());
  return convert({Abstract(stored), std::move(own), std::min(object.hold, Hold::Register)}, type);
}

/// An immutable struct. Fields left out are zero.
Item Emitter::build(Abstract type, llvm::ArrayRef<Item> fields) {
  if (type.isConstant())
    return {type};
  Items stored;
  Item result{type};
  for (auto [field, slot] : llvm::zip(fields, type.type()->layout().fields)) {
    stored.push_back(slot.stored == core.any ? convert(field, Abstract::any()) : field);
    result.hold = std::max(result.hold, stored.back().hold);
  }
  for (const Item &field : stored)
    llvm::append_range(result.scalars, scalarsOf(result.hold == Hold::Self ? owned(field) : field));
  for (const Leaf &leaf : llvm::drop_begin(unit.leavesOf(type.type()), result.scalars.size()))
    result.scalars.push_back(llvm::Constant::getNullValue(leaf.type));
  return result;
}

/// The member of a union that the item is known to hold.
Item Emitter::memberOf(const Item &item, const Type *member) {
  Item result{Abstract(member), {}, item.hold};
  size_t first = 1;
  for (const Type *each : item.type.type()->parameters) {
    size_t count = unit.leavesOf(each).size();
    if (each == member)
      result.scalars = Scalars(llvm::ArrayRef(item.scalars).slice(first, count));
    first += count;
  }
  return result;
}

/// An `i1`: whether the item is of the concrete type.
llvm::Value *Emitter::holds(const Item &item, const Type *member) {
  if (item.type.isAny())
    return builder.CreateICmpEQ(item.scalars[0], tagOf(member));
  const Type *type = item.type.type();
  Types members = membersOf(type);
  size_t position = llvm::find(members, member) - members.begin();
  if (members.size() == 1 || position == members.size())
    return builder.getInt1(position < members.size());
  return builder.CreateICmpEQ(item.scalars[0], builder.getInt8(position));
}

/// Narrowing is unchecked: inference has shown that the value fits.
Item Emitter::convert(Item item, Abstract target) {
  if (item.type == target)
    return item;
  if (target.isConstant() || target.isBottom()) {
    if (item.hold == Hold::Self)
      count(objectsIn(item), false);
    return {target};
  }
  auto zeros = [&](const Type *type, Scalars &out) {
    for (const Leaf &leaf : unit.leavesOf(type))
      out.push_back(leaf.kind == Leaf::Kind::Bits ? llvm::UndefValue::get(leaf.type)
                                                  : llvm::Constant::getNullValue(leaf.type));
  };
  const Type *from = item.type.type();
  Item result{target, {}, item.hold};
  if (from == target.type()) {
    result.scalars = scalarsOf(item);
  } else if (unit.device && target.isAny()) {
    zeros(core.any, result.scalars); // The device check has shown that nothing uses it.
  } else if (!item.type.isBottom() && (target.isAny() || item.type.isAny())) {
    result = target.isAny() ? box(item) : unbox(item, target);
    if (item.hold == Hold::Self) {
      result = owned(result);
      count(objectsIn(item), false);
    }
  } else if (!target.isUnion()) {
    if (llvm::is_contained(membersOf(from), target.type()))
      result.scalars = memberOf(item, target.type()).scalars;
    else
      zeros(target.type(), result.scalars);
  } else {
    llvm::Value *tag = nullptr;
    result.scalars.push_back(nullptr);
    for (auto [position, member] : llvm::enumerate(target.type()->parameters)) {
      if (!llvm::is_contained(membersOf(from), member)) {
        zeros(member, result.scalars);
        continue;
      }
      llvm::append_range(result.scalars, item.type.isUnion() ? memberOf(item, member).scalars : scalarsOf(item));
      tag = tag ? builder.CreateSelect(holds(item, member), builder.getInt8(position), tag) : builder.getInt8(position);
    }
    result.scalars[0] = tag ? tag : builder.getInt8(0);
  }
  return result;
}

Item Emitter::load(const Type *stored, llvm::Value *address, unsigned alignment, llvm::MDNode *tag) {
  Item item{Abstract(stored), {}, Hold::Register};
  for (const Leaf &leaf : unit.leavesOf(stored)) {
    bool isBool = leaf.type->isIntegerTy(1);
    llvm::Value *place =
        leaf.offset ? builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), address, leaf.offset) : address;
    llvm::LoadInst *scalar = builder.CreateAlignedLoad(isBool ? builder.getInt8Ty() : leaf.type, place,
                                                       llvm::commonAlignment(llvm::Align(alignment), leaf.offset));
    scalar->setMetadata(llvm::LLVMContext::MD_tbaa, tag);
    item.scalars.push_back(isBool ? builder.CreateTrunc(scalar, leaf.type) : scalar);
  }
  return item;
}

/// Counts no references.
void Emitter::store(const Item &item, const Type *stored, llvm::Value *address, unsigned alignment, llvm::MDNode *tag) {
  for (auto [leaf, scalar] : llvm::zip(unit.leavesOf(stored), scalarsOf(item))) {
    llvm::Value *place =
        leaf.offset ? builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), address, leaf.offset) : address;
    builder
        .CreateAlignedStore(leaf.type->isIntegerTy(1) ? builder.CreateZExt(scalar, builder.getInt8Ty()) : scalar, place,
                            llvm::commonAlignment(llvm::Align(alignment), leaf.offset))
        ->setMetadata(llvm::LLVMContext::MD_tbaa, tag);
  }
}

/// A concrete item's bytes on the stack, with zeros for padding.
llvm::Value *Emitter::spill(const Item &item) {
  const Type *type = item.type.type();
  uint64_t size = llvm::alignTo(std::max<uint64_t>(storedSize(type), 1), 8), filled = 0;
  llvm::AllocaInst *slot = stackSlot(builder, llvm::ArrayType::get(builder.getInt8Ty(), size));
  for (const Leaf &leaf : unit.leavesOf(type))
    filled += unit.module.getDataLayout().getTypeStoreSize(leaf.type);
  if (filled != size)
    builder.CreateMemSet(slot, builder.getInt8(0), size, llvm::Align(8));
  store(item, type, slot, 8);
  return slot;
}

std::vector<Item> Emitter::entrySlots(const Specialization &callee, Items arguments, const Item &keywords) {
  const Method &method = *callee.method;
  size_t fixed = method.parameterCount + !method.isVariadic;
  std::vector<Item> slots;
  for (size_t index = 0; index < fixed; ++index)
    slots.push_back(convert(std::move(arguments[index]), callee.entry[index]));
  if (method.isVariadic)
    slots.push_back(build(callee.entry[fixed], llvm::ArrayRef(arguments).drop_front(fixed)));
  if (method.takesKeywords)
    slots.push_back(convert(keywords, callee.entry[slots.size()]));
  while (slots.size() < callee.entry.size())
    slots.push_back({callee.entry[slots.size()]});
  return slots;
}

} // namespace krn
