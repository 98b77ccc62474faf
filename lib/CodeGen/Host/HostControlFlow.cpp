// Branches and loops in the host code.
//
// A body writes its results into slots of the runtime, which grow as needed and
// stay valid until the op runs again. Each carried value has two slots, which
// take turns as the body's argument and its result. One that stays on the
// accelerator has a buffer there, into which each iteration's result is copied.

#include "HostEmitter.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;
using namespace tenon::codegen;

Block *HostEmitter::addBlock() { return &function.getBody().emplaceBlock(); }

Expr HostEmitter::load(Type type, Value address) {
  return b.wrap(b.create<LLVM::LoadOp>(type, address));
}

Expr HostEmitter::loadBool(Value tensor) {
  return !load(b.getI8Type(), getAddress(tensor)).equals(0);
}

Value HostEmitter::addVariable(Value initial) {
  Value variable;
  {
    // In a loop, each pass would take more of the stack.
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfter(list);
    variable =
        b.create<LLVM::AllocaOp>(b.pointer, initial.getType(), b.integer(1));
  }
  b.create<LLVM::StoreOp>(initial, variable);
  return variable;
}

HostEmitter::Variables HostEmitter::addVariables(Operation *op) {
  Variables variables;
  for (StringRef name : nn::getBoundSymbols(op))
    variables[name] = addVariable(b.integer(0));
  return variables;
}

void HostEmitter::readVariables(const Variables &variables) {
  for (auto [name, variable] : variables)
    scope.symbols[name] = load(b.getI64Type(), variable);
}

void HostEmitter::settle(const Variables &variables, const Extent &declared,
                         Expr found) {
  if (std::optional<StringRef> name = declared.getSymbol();
      name && variables.contains(*name)) {
    b.create<LLVM::StoreOp>(found, variables.lookup(*name));
    return;
  }
  Expr expected = evaluate(declared);
  b.check(found.equals(expected),
          describe("a result has an extent of {0} where {1} is declared"),
          found, expected);
}

void HostEmitter::settle(const Variables &variables, Type declared,
                         Type found) {
  for (auto [outer, inner] :
       llvm::zip_equal(nn::getShape(declared), nn::getShape(found)))
    if (outer != inner)
      settle(variables, outer, evaluate(inner));
}

ValueRange HostEmitter::emitBody(Operation *op, func::FuncOp body) {
  OperandRange captures = nn::getCaptures(op);
  for (auto [capture, argument] :
       llvm::zip(captures, body.getArguments().take_back(captures.size()))) {
    // A weight that the body has its own copy of must not be stored again.
    if (argument.use_empty())
      continue;
    if (plan::livesOn(argument, plan::cpuDevice))
      addresses[argument] = getAddress(capture);
    else
      places[argument] = getPlace(capture);
  }
  // The waits of a graph order only its own kernels.
  finishStream(TENON_ALL_STREAMS);
  emitGraph(body);
  finishStream(TENON_ALL_STREAMS);
  return body.front().getTerminator()->getOperands();
}

void HostEmitter::emitIf(nn::IfOp op) {
  Variables variables = addVariables(op);
  SmallVector<Value> results;
  SmallVector<Expr> resultSlots;
  for (size_t i = 0; i < op.getNumResults(); ++i) {
    results.push_back(addVariable(b.create<LLVM::ZeroOp>(b.pointer)));
    resultSlots.push_back(takeSlots(1));
  }
  std::array<Block *, 2> branches{addBlock(), addBlock()};
  Block *after = addBlock();
  b.create<LLVM::CondBrOp>(loadBool(op.getCondition()), branches[0],
                           branches[1]);

  for (auto [block, body] : llvm::zip(branches, nn::getBodies(op))) {
    llvm::SaveAndRestore outer(scope);
    scope.outputSlots = resultSlots;
    b.setInsertionPointToStart(block);
    for (auto [value, result, type] :
         llvm::zip(emitBody(op, body), results, op.getResultTypes())) {
      b.create<LLVM::StoreOp>(getAddress(value), result);
      settle(variables, type, value.getType());
    }
    b.create<LLVM::BrOp>(after);
  }

  b.setInsertionPointToStart(after);
  readVariables(variables);
  for (auto [value, result] : llvm::zip(op.getOutputs(), results))
    addresses[value] = load(b.pointer, result);
}

/// Result i of the loop owns slots 2i and 2i + 1 from `firstSlot` on, and the
/// condition has the slot after those. `results` holds the variables for their
/// addresses, and then the one for the condition.
void HostEmitter::emitIteration(nn::LoopOp op, Expr iteration, Expr firstSlot,
                                ArrayRef<Value> results,
                                const Variables &variables) {
  llvm::SaveAndRestore outer(scope);
  func::FuncOp body = nn::getBodies(op).front();
  size_t carried = op.getNumCarried(), count = op.getNumResults();
  readVariables(variables);
  addresses[body.getArgument(0)] = addVariable(iteration);
  Expr next = iteration + 1, turn = next & 1;
  scope.outputSlots = {firstSlot + 2 * count};
  for (size_t i = 0; i < count; ++i) {
    Expr slot = firstSlot + 2 * i;
    scope.outputSlots.push_back(i < carried ? slot + turn : slot + 1);
    if (places.contains(op.getResult(i)))
      places[body.getArgument(i + 1)] = getPlace(op.getResult(i));
    else if (i < carried)
      addresses[body.getArgument(i + 1)] = load(b.pointer, results[i]);
  }

  ValueRange values = emitBody(op, body);
  b.create<LLVM::StoreOp>(loadBool(values.front()), results.back());
  for (auto [i, value, type] :
       llvm::enumerate(values.drop_front(), op.getResultTypes())) {
    if (i < carried) {
      if (places.contains(op.getResult(i)))
        fillBuffer(getPlace(op.getResult(i)).buffer, value);
      else
        b.create<LLVM::StoreOp>(getAddress(value), results[i]);
      settle(variables, type, value.getType());
      continue;
    }
    Shape stack = nn::getShape(type);
    for (auto [declared, extent] :
         llvm::zip(llvm::drop_begin(stack), nn::getShape(value))) {
      Expr found = evaluate(extent), before = evaluate(declared),
           isFirst = iteration.equals(0);
      b.check(
          isFirst | found.equals(before),
          describe("a value to stack has an extent of {0}, but had {1} before"),
          found, before);
      if (declared != extent)
        settle(variables, declared, found);
    }
    Expr bytes = evaluate(nn::getByteSize(value.getType()));
    Expr total = checked(/*multiply=*/true, bytes, next), kept = total - bytes;
    Value address = allocate(firstSlot + 2 * i, total, kept);
    b.create<LLVM::StoreOp>(address, results[i]);
    Value source = getAddress(value);
    b.create<LLVM::MemcpyOp>(b.addBytes(address, kept), source, Value(bytes),
                             /*isVolatile=*/false);
  }
}

void HostEmitter::emitLoop(nn::LoopOp op) {
  Variables variables = addVariables(op);
  size_t carried = op.getNumCarried();
  Expr firstSlot = takeSlots(2 * op.getNumResults() + 1), zero = b.integer(0);
  SmallVector<Value> results;
  for (auto [i, type] : llvm::enumerate(op.getResultTypes())) {
    // The plan ends the initial value's life here, yet it may be the result.
    bool isOnHost = plan::livesOn(op.getResult(i), plan::cpuDevice);
    Expr bytes = i < carried && isOnHost
                     ? evaluate(nn::getByteSize(op.getInputs()[i].getType()))
                     : zero;
    Value address = allocate(firstSlot + 2 * i, bytes, zero);
    results.push_back(addVariable(address));
    if (i >= carried)
      continue;
    if (isOnHost) {
      b.create<LLVM::MemcpyOp>(address, getAddress(op.getInputs()[i]),
                               Value(bytes), /*isVolatile=*/false);
    } else {
      places[op.getResult(i)] = {deviceBuffers, 0};
      fillBuffer(deviceBuffers++, op.getInputs()[i]);
    }
    settle(variables, type, op.getInputs()[i].getType());
  }
  results.push_back(addVariable(loadBool(op.getCondition())));
  Value counter = addVariable(zero);
  Expr limit = load(b.getI64Type(), getAddress(op.getTripCount()));

  Block *header = addBlock(), *body = addBlock(), *after = addBlock();
  b.create<LLVM::BrOp>(header);
  b.setInsertionPointToStart(header);
  Expr iteration = load(b.getI64Type(), counter),
       goesOn = load(b.getI1Type(), results.back());
  b.create<LLVM::CondBrOp>(goesOn & (iteration < limit), body, after);

  b.setInsertionPointToStart(body);
  emitIteration(op, iteration, firstSlot, results, variables);
  b.create<LLVM::StoreOp>(iteration + 1, counter);
  b.create<LLVM::BrOp>(header);

  b.setInsertionPointToStart(after);
  for (Value stack : op.getOutputs().drop_front(carried))
    settle(variables, nn::getShape(stack).front(), iteration);
  readVariables(variables);
  for (auto [value, result] : llvm::zip(op.getOutputs(), results))
    addresses[value] = load(b.pointer, result);
}
