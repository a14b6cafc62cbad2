// Objects in host code: counting references, and boxes.
#include "codegen/Emitter.h"

#include <llvm/IR/MDBuilder.h>

namespace krn {

using Hold = Item::Hold;

/// The item's references, each of which may be null.
Scalars Emitter::objectsIn(const Item &item) {
  Scalars objects;
  if (unit.device || item.type.type()->isBits())
    return objects;
  Scalars scalars = scalarsOf(item);
  for (auto [index, leaf] : llvm::enumerate(unit.leavesOf(item.type.type()))) {
    if (leaf.kind == Leaf::Kind::Object)
      objects.push_back(scalars[index]);
    else if (leaf.kind == Leaf::Kind::Tag)
      objects.push_back(builder.CreateSelect(builder.CreateTrunc(scalars[index], builder.getInt1Ty()),
                                             builder.CreateIntToPtr(scalars[index + 1], builder.getPtrTy()),
                                             llvm::ConstantPointerNull::get(builder.getPtrTy())));
  }
  return objects;
}

void Emitter::count(llvm::ArrayRef<llvm::Value *> objects, bool up) {
  for (llvm::Value *object : objects)
    if (!llvm::isa<llvm::ConstantPointerNull>(object))
      whenTrue(builder.CreateIsNotNull(object), [&] { changeCount(object, up); }, false);
}

/// Knowing that a count is positive, LLVM drops a retain together with a release that follows it.
void Emitter::changeCount(llvm::Value *object, bool up) {
  llvm::LoadInst *before = builder.CreateLoad(builder.getInt64Ty(), object);
  before->setMetadata(llvm::LLVMContext::MD_tbaa, aliasing("count"));
  before->setMetadata(llvm::LLVMContext::MD_range,
                      llvm::MDBuilder(builder.getContext()).createRange({64, 1}, {64, uint64_t{1} << 62}));
  llvm::Value *after = builder.CreateNSWAdd(before, builder.getInt64(up ? 1 : -1));
  builder.CreateStore(after, object)->setMetadata(llvm::LLVMContext::MD_tbaa, aliasing("count"));
  if (!up)
    whenTrue(builder.CreateIsNull(after), [&] { unit.call(builder, "krn_destroy", builder.getVoidTy(), {object}); });
}

Item Emitter::owned(Item item) {
  if (item.hold == Hold::Self || item.type.isConstant())
    return item;
  Scalars objects = objectsIn(item);
  count(objects, true);
  item.hold = objects.empty() ? Hold::Caller : Hold::Self;
  return item;
}

void Emitter::dropRoots(Register target) {
  if (static_cast<size_t>(target) >= frame->roots.size())
    return;
  for (llvm::AllocaInst *root : frame->roots[target]) {
    count({builder.CreateLoad(builder.getPtrTy(), root)}, false);
    builder.CreateStore(llvm::ConstantPointerNull::get(builder.getPtrTy()), root);
  }
}

/// Sets a register. It owns its references, through stack slots that any way out of the frame can release.
void Emitter::define(Register target, Item item) {
  Scalars objects = item.hold == Hold::Caller || item.type.isConstant() ? Scalars() : objectsIn(item);
  if (item.hold == Hold::Register)
    count(objects, true);
  // The slots must exist before they are released, as a loop may come back to this very assignment.
  if (!objects.empty())
    frame->roots.resize(frame->values.size());
  while (!objects.empty() && frame->roots[target].size() < objects.size()) {
    llvm::AllocaInst *root = frame->roots[target].emplace_back(stackSlot(builder, builder.getPtrTy()));
    Builder(root->getParent(), std::next(root->getIterator()))
        .CreateStore(llvm::ConstantPointerNull::get(builder.getPtrTy()), root);
  }
  // A temporary's register was released at the last use of the one before, unless an exception came between.
  const Code &code = *frame->specialization.code;
  bool mayBeAbandoned =
      !objects.empty() && llvm::any_of(code.blocks, [](const Block &block) { return block.handler != kNoBlock; });
  if (target < code.slotCount() || frame->values[target].hold != Hold::Caller || mayBeAbandoned)
    dropRoots(target);
  for (auto [index, object] : llvm::enumerate(objects))
    builder.CreateStore(object, frame->roots[target][index]);
  item.hold = objects.empty() ? Hold::Caller : Hold::Register;
  frame->values[target] = std::move(item);
}

/// The item as an `Any`. It borrows from the item, unless a copy had to go on the heap. With `onStack` the copy is in
/// this frame instead, for a callee that will not keep it.
Item Emitter::box(const Item &item, bool onStack) {
  if (item.type.isAny())
    return {item.type, item.scalars, std::min(item.hold, Hold::Register)};
  const Type *type = item.type.type();
  if (item.type.isUnion()) {
    std::vector<Arrival> arrivals;
    for (const Type *member : type->parameters)
      whenTrue(
          holds(item, member),
          [&] {
            Item boxed = box(memberOf(item, member));
            arrivals.push_back({builder.GetInsertBlock(), {boxed}});
            builder.ClearInsertionPoint();
          },
          false);
    unreachable();
    return mergeResults(arrivals, Abstract::any(), [] {});
  }
  Item result{Abstract::any(), {tagOf(type)}};
  if (item.type.isConstant()) {
    Value value = item.type.constant();
    unit.table.values.push_back(value);
    result.scalars.push_back(value.onHeap() ? tableWord(value.bits()) : builder.getInt64(value.bits()));
  } else if (type->layout().isReference) {
    result.scalars.push_back(asInteger(item.scalars[0]));
    result.hold = std::min(item.hold, Hold::Register);
  } else if (type->layout().fitsInValue) {
    result.scalars.push_back(type->isPrimitive() ? builder.CreateZExt(asInteger(item.scalars[0]), builder.getInt64Ty())
                                                 : builder.CreateLoad(builder.getInt64Ty(), spill(item)));
  } else if (onStack) {
    constexpr uint64_t kNeverFreed = uint64_t{1} << 40;
    llvm::Value *object =
        stackSlot(builder, llvm::ArrayType::get(builder.getInt8Ty(), sizeof(Object) + type->layout().size));
    builder.CreateStore(builder.getInt64(kNeverFreed), object);
    builder.CreateStore(tableAddress(type), builder.CreateConstGEP1_64(builder.getInt64Ty(), object, 1));
    store(item, type, builder.CreateConstGEP1_64(builder.getInt8Ty(), object, sizeof(Object)), 8);
    result.scalars.push_back(asInteger(object));
  } else {
    llvm::Value *object = unit.call(builder, "krn_allocate", builder.getPtrTy(), {tableAddress(type)});
    count(objectsIn(item), true);
    store(item, type, builder.CreateConstGEP1_64(builder.getInt8Ty(), object, sizeof(Object)), 8);
    result.scalars.push_back(asInteger(object));
    result.hold = Hold::Self;
  }
  return result;
}

/// The result borrows from the item.
Item Emitter::unbox(const Item &item, Abstract target) {
  const Type *type = target.type();
  Item result{target, {}, std::min(item.hold, Hold::Register)};
  llvm::Value *payload = item.scalars[1];
  if (target.isUnion()) {
    std::vector<Arrival> arrivals;
    for (const Type *member : type->parameters) {
      auto arrive = [&] {
        Item value = convert(unbox(item, Abstract(member)), target);
        arrivals.push_back({builder.GetInsertBlock(), {value}});
        builder.ClearInsertionPoint();
      };
      member == type->parameters.back() ? arrive() : whenTrue(holds(item, member), arrive, false);
    }
    result.scalars = merge(arrivals)[0].scalars;
  } else if (type->layout().isReference || type->isPrimitive()) {
    result.scalars = {fromInteger(payload, unit.leavesOf(type)[0].type)};
  } else if (!type->layout().fitsInValue) {
    llvm::Value *object = builder.CreateIntToPtr(payload, builder.getPtrTy());
    result.scalars = load(type, builder.CreateConstGEP1_64(builder.getInt8Ty(), object, sizeof(Object)), 8).scalars;
  } else if (!type->isSingleton()) {
    result.scalars = load(type, spill({Abstract(core.uint64), {payload}}), 8).scalars;
  }
  return result;
}

} // namespace krn
