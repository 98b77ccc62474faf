// Prints kernels as OpenCL C 1.2, one statement for each op.
//
// Every integer is a `uint` or a `ulong` whose unused high bits are 0. So
// arithmetic wraps as in the IR, and nothing overflows a signed type.

#include "OpenCL.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Support/IndentedOstream.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using llvm::formatv;

/// The bits of an integer or index, and 0 for any other type.
static unsigned getIntegerWidth(Type type) {
  auto integer = dyn_cast<IntegerType>(type);
  return integer ? integer.getWidth() : type.isIndex() ? 64 : 0;
}

/// The type of a variable, or "" if there is none.
static StringRef getTypeName(Type type) {
  if (unsigned width = getIntegerWidth(type))
    return width <= 32 ? "uint" : width <= 64 ? "ulong" : "";
  if (type ==
      VectorType::get(accel::quadLanes, Float32Type::get(type.getContext())))
    return "float4";
  if (isa<LLVM::LLVMPointerType>(type))
    return "global uchar *";
  return type.isF32() ? "float" : type.isF64() ? "double" : "";
}

static StringRef getStoredTypeName(Type type) {
  return type.isInteger(8)    ? "uchar"
         : type.isInteger(16) ? "ushort"
                              : getTypeName(type);
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

// In a pattern, `$0` is the first operand and `#0` its value as a signed
// number. `@` is the result's type. A pattern that ends in `;` is a statement.

static std::string getPattern(arith::CmpIOp op) {
  return llvm::StringSwitch<const char *>(stringifyEnum(op.getPredicate()))
      .Case("eq", "$0 == $1")
      .Case("ne", "$0 != $1")
      .Case("slt", "#0 < #1")
      .Case("sle", "#0 <= #1")
      .Case("sgt", "#0 > #1")
      .Case("sge", "#0 >= #1")
      .Case("ult", "$0 < $1")
      .Case("ule", "$0 <= $1")
      .Case("ugt", "$0 > $1")
      .Default("$0 >= $1");
}

static std::string getPattern(arith::CmpFOp op) {
  return llvm::StringSwitch<const char *>(stringifyEnum(op.getPredicate()))
      .Case("oeq", "$0 == $1")
      .Case("one", "$0 < $1 || $0 > $1")
      .Case("olt", "$0 < $1")
      .Case("ole", "$0 <= $1")
      .Case("ogt", "$0 > $1")
      .Case("oge", "$0 >= $1")
      .Case("ord", "isordered($0, $1)")
      .Case("ueq", "!($0 < $1 || $0 > $1)")
      .Case("une", "$0 != $1")
      .Case("ult", "!($0 >= $1)")
      .Case("ule", "!($0 > $1)")
      .Case("ugt", "!($0 <= $1)")
      .Case("uge", "!($0 < $1)")
      .Case("uno", "isunordered($0, $1)")
      .Case("true", "1")
      .Default("0");
}

static std::string getPatternByName(StringRef name) {
  // clang-format off
  static const llvm::StringMap<StringRef> patterns = {
      {"arith.addf", "$0 + $1"}, {"arith.addi", "$0 + $1"},
      {"arith.subf", "$0 - $1"}, {"arith.subi", "$0 - $1"},
      {"arith.mulf", "$0 * $1"}, {"arith.muli", "$0 * $1"},
      {"arith.remf", "fmod($0, $1)"},
      {"arith.divui", "$0 / $1"}, {"arith.divsi", "(@)(#0 / #1)"},
      {"arith.remui", "$0 % $1"}, {"arith.remsi", "(@)(#0 % #1)"},
      {"arith.andi", "$0 & $1"}, {"arith.ori", "$0 | $1"},
      {"arith.xori", "$0 ^ $1"}, {"arith.negf", "-$0"},
      // OpenCL takes the count of a shift modulo the width.
      {"arith.shli", "$0 << $1"}, {"arith.shrui", "$0 >> $1"},
      {"arith.shrsi", "(@)(#0 >> $1)"},
      {"arith.minui", "min($0, $1)"}, {"arith.minsi", "#0 < #1 ? $0 : $1"},
      {"arith.maxui", "max($0, $1)"}, {"arith.maxsi", "#0 > #1 ? $0 : $1"},
      // fmin and fmax drop a NaN, and may take either zero.
      {"arith.minimumf",
       "($0 != $0) | ($0 < $1) | (($0 == $1) & signbit($0)) ? $0 : $1"},
      {"arith.maximumf",
       "($0 != $0) | ($0 > $1) | (($0 == $1) & signbit($1)) ? $0 : $1"},
      {"arith.minnumf", "fmin($0, $1)"}, {"arith.maxnumf", "fmax($0, $1)"},
      {"arith.select", "$0 ? $1 : $2"}, {"arith.bitcast", "as_@($0)"},
      {"arith.extui", "(@)$0"}, {"arith.extsi", "(@)#0"},
      {"arith.trunci", "(@)$0"}, {"arith.index_castui", "(@)$0"},
      {"arith.index_cast", "(@)#0"}, {"arith.extf", "(@)$0"},
      {"arith.truncf", "(@)$0"}, {"arith.uitofp", "(@)$0"},
      {"arith.sitofp", "(@)#0"},
      // Code converts first and tests the range afterwards.
      {"arith.fptosi", "(@)convert_long_sat($0)"},
      {"arith.fptoui", "(@)convert_ulong_sat($0)"},
      {"math.absf", "fabs($0)"}, {"math.absi", "(@)abs(#0)"},
      {"math.roundeven", "rint($0)"}, {"math.powf", "pow($0, $1)"},
      {"math.copysign", "copysign($0, $1)"}, {"math.atan2", "atan2($0, $1)"},
      {"math.fma", "fma($0, $1, $2)"},
      // Only within one expression may a compiler fuse these two steps.
      {"llvm.intr.fmuladd", "$0 * $1 + $2"}, {"vector.fma", "$0 * $1 + $2"},
      {"vector.broadcast", "(@)($0)"},
      {"vector.from_elements", "(@)($0, $1, $2, $3)"},
      {"vector.load", "*(local @ *)($0 + $1)"},
      {"vector.store", "*(local float4 *)($1 + $2) = $0;"},
      {"memref.load", "$0[$1]"}, {"memref.store", "$1[$2] = $0;"},
      {"llvm.atomicrmw", "atomic_max((volatile global uint *)$0, $1);"},
      {"gpu.thread_id", "get_local_id(0)"}, {"gpu.block_id", "get_group_id(0)"},
      {"gpu.barrier", "barrier(CLK_LOCAL_MEM_FENCE);"},
      {"gpu.return", "return;"}, {"cf.assert", "if (!$0) return;"}};
  static constexpr StringLiteral sameName[] = {
      "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos",
      "cosh", "erf", "erfc", "exp", "exp2", "expm1", "floor", "log", "log10",
      "log1p", "log2", "round", "rsqrt", "sin", "sinh", "tan", "tanh", "trunc"};
  // clang-format on
  if (StringRef function = name;
      function.consume_front("math.") && llvm::is_contained(sameName, function))
    return (function + "($0)").str();
  return patterns.lookup(name).str();
}

/// The pattern of an op with no region, or "" if there is none.
static std::string getPattern(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::string>(op)
      .Case<arith::CmpIOp, arith::CmpFOp>(
          [](auto compare) { return getPattern(compare); })
      .Case([](arith::DivFOp divide) {
        return divide.getType().isF64() ? "$0 / $1" : "divide_@($0, $1)";
      })
      .Case([](math::SqrtOp root) {
        return root.getType().isF32() ? "root_float($0)" : "sqrt($0)";
      })
      .Case([](vector::ExtractOp extract) {
        return formatv("$0.s{0}", extract.getStaticPosition()[0]).str();
      })
      .Case([](LLVM::GEPOp step) {
        return formatv("$0 + #1 * {0}",
                       step.getElemType().getIntOrFloatBitWidth() / 8)
            .str();
      })
      .Case([](LLVM::LoadOp load) {
        return formatv("*(global {0} *)$0", getStoredTypeName(load.getType()))
            .str();
      })
      .Case([](LLVM::StoreOp store) {
        return formatv("*(global {0} *)$1 = ({0})$0;",
                       getStoredTypeName(store.getValue().getType()))
            .str();
      })
      .Default([](Operation *other) {
        return getPatternByName(other->getName().getStringRef());
      });
}

/// They are those that this printer knows.
bool accel::isKernelOp(Operation *op) {
  return llvm::none_of(op->getResultTypes(),
                       [](Type type) { return getTypeName(type).empty(); }) &&
         (isa<arith::ConstantOp, gpu::GPUFuncOp, scf::ConditionOp, scf::ForOp,
              scf::IfOp, scf::WhileOp, scf::YieldOp>(op) ||
          !getPattern(op).empty());
}

static std::string getLiteral(Attribute value) {
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    return "(float4)(" + getLiteral(splat.getSplatValue<Attribute>()) + ")";
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return std::to_string(integer.getValue().getZExtValue()) +
           (getIntegerWidth(integer.getType()) > 32 ? "ul" : "u");
  auto real = cast<FloatAttr>(value);
  bool isDouble = real.getType().isF64();
  APFloat number = real.getValue();
  if (!number.isFinite())
    return formatv(isDouble ? "as_double({0:x}ul)" : "as_float({0:x}u)",
                   number.bitcastToAPInt().getZExtValue());
  std::array<char, 64> digits;
  number.convertToHexString(digits.data(), 0, /*UpperCase=*/false,
                            APFloat::rmNearestTiesToEven);
  return formatv(number.isNegative() ? "({0}{1})" : "{0}{1}", digits.data(),
                 isDouble ? "" : "f");
}

//===----------------------------------------------------------------------===//
// Statements
//===----------------------------------------------------------------------===//

namespace {
class Printer {
public:
  explicit Printer(raw_ostream &stream) : os(stream) {}
  void print(gpu::GPUFuncOp function);

private:
  std::string name(Value value);
  std::string getSigned(Value value);
  void define(Value value, const std::string &initial);
  void assign(ValueRange variables, ValueRange values);

  void printPattern(Operation *op);
  void printBlock(Block &block, ValueRange inputs, ValueRange outputs);
  void printFor(scf::ForOp op);
  void printIf(scf::IfOp op);
  void printWhile(scf::WhileOp op);

  raw_indented_ostream os;
  DenseMap<Value, std::string> names;
};
} // namespace

/// Names `value`, if it is new.
std::string Printer::name(Value value) {
  return names.try_emplace(value, "v" + std::to_string(names.size()))
      .first->second;
}

std::string Printer::getSigned(Value value) {
  unsigned width = getIntegerWidth(value.getType());
  StringRef reading = width > 32 ? "as_long" : "as_int";
  if (unsigned unused = -width % 32)
    return formatv("({0}({1} << {2}) >> {2})", reading, name(value), unused);
  return formatv("{0}({1})", reading, name(value));
}

void Printer::define(Value value, const std::string &initial) {
  os << getTypeName(value.getType()) << " " << name(value)
     << (initial.empty() ? "" : " = ") << initial << ";\n";
}

void Printer::assign(ValueRange variables, ValueRange values) {
  for (auto [variable, value] : llvm::zip_equal(variables, values))
    os << name(variable) << " = " << name(value) << ";\n";
}

void Printer::printPattern(Operation *op) {
  std::string pattern = getPattern(op), text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '$')
      text += name(op->getOperand(pattern[++i] - '0'));
    else if (pattern[i] == '#')
      text += getSigned(op->getOperand(pattern[++i] - '0'));
    else if (pattern[i] == '@')
      text += getTypeName(op->getResult(0).getType());
    else
      text += pattern[i];
  }
  if (text.ends_with(';')) {
    os << text << "\n";
    return;
  }
  unsigned width = getIntegerWidth(op->getResult(0).getType());
  if (width % 32 && !isa<arith::CmpIOp, arith::CmpFOp, arith::AndIOp>(op))
    text = formatv("({0}) & {1}u", text, llvm::maxUIntN(width)).str();
  define(op->getResult(0), text);
}

/// The block's last arguments are copies of `inputs`, so that assigning its
/// results to `outputs` one by one cannot change any of those results.
void Printer::printBlock(Block &block, ValueRange inputs, ValueRange outputs) {
  os.indent();
  for (auto [argument, input] :
       llvm::zip(block.getArguments().take_back(inputs.size()), inputs))
    define(argument, name(input));
  for (Operation &op : block)
    llvm::TypeSwitch<Operation *>(&op)
        .Case([&](arith::ConstantOp constant) {
          names[constant] = getLiteral(constant.getValue());
        })
        .Case([&](scf::ForOp loop) { printFor(loop); })
        .Case([&](scf::IfOp branch) { printIf(branch); })
        .Case([&](scf::WhileOp loop) { printWhile(loop); })
        .Case([&](scf::YieldOp yield) { assign(outputs, yield.getResults()); })
        .Case([&](scf::ConditionOp test) {
          assign(outputs, test.getArgs());
          os << "if (!" << name(test.getCondition()) << ") break;\n";
        })
        .Default([&](Operation *other) { printPattern(other); });
  os.unindent();
}

void Printer::printFor(scf::ForOp op) {
  for (auto [result, initial] : llvm::zip(op.getResults(), op.getInitArgs()))
    define(result, name(initial));
  Value counter = op.getInductionVar();
  std::string variable = name(counter);
  os << "for (" << getTypeName(counter.getType()) << " " << variable << " = "
     << name(op.getLowerBound()) << "; " << getSigned(counter) << " < "
     << getSigned(op.getUpperBound()) << "; " << variable
     << " += " << name(op.getStep()) << ") {\n";
  printBlock(*op.getBody(), op.getResults(), op.getResults());
  os << "}\n";
}

void Printer::printIf(scf::IfOp op) {
  for (Value result : op.getResults())
    define(result, "");
  os << "if (" << name(op.getCondition()) << ") {\n";
  printBlock(*op.thenBlock(), {}, op.getResults());
  if (op.elseBlock()) {
    os << "} else {\n";
    printBlock(*op.elseBlock(), {}, op.getResults());
  }
  os << "}\n";
}

void Printer::printWhile(scf::WhileOp op) {
  for (Value result : op.getResults())
    define(result, "");
  for (auto [argument, initial] :
       llvm::zip(op.getBeforeArguments(), op.getInits()))
    define(argument, name(initial));
  os << "for (;;) {\n";
  printBlock(*op.getBeforeBody(), {}, op.getResults());
  printBlock(*op.getAfterBody(), op.getResults(), op.getBeforeArguments());
  os << "}\n";
}

void Printer::print(gpu::GPUFuncOp function) {
  ArrayRef<BlockArgument> parameters =
      function.front().getArguments().take_front(function.getNumArguments());
  auto isTensor = [](Value value) { return !value.getType().isInteger(); };
  os << "\nkernel __attribute__((reqd_work_group_size("
     << function.getKnownBlockSizeAttr()[0] << ", 1, 1)))\nvoid "
     << function.getName() << "(";
  llvm::interleaveComma(parameters, os, [&](Value parameter) {
    os << formatv(isTensor(parameter) ? "global uchar *{0}, long {0}_offset"
                                      : "ulong {0}",
                  name(parameter));
  });
  os << ") {\n";
  for (Value memory : function.getWorkgroupAttributions())
    os << "  local float " << name(memory) << "["
       << cast<MemRefType>(memory.getType()).getNumElements()
       << "] __attribute__((aligned(16)));\n";
  for (Value tensor : llvm::make_filter_range(parameters, isTensor))
    os << formatv("  {0} += {0}_offset;\n", name(tensor));
  printBlock(function.front(), {}, {});
  os << "}\n";
}

/// OpenCL lets a quotient be off by 2.5 units of the last place and a square
/// root by 3, so that floor(6 / 3) may be 1. The runtime defines the macro if
/// the driver has no option to round them correctly. The significands are then
/// worked out in integers, with a sticky last bit for what is left over.
constexpr StringLiteral roundedArithmetic = R"(
#ifdef TENON_INEXACT_DIVISION
float divide_float(float a, float b) {
  if (!isfinite(a) || !isfinite(b) || a == 0 || b == 0) return a / b;
  int i, j;
  ulong n = (ulong)(frexp(fabs(a), &i) * 0x1p24f) << 39;
  ulong d = (ulong)(frexp(fabs(b), &j) * 0x1p24f), q = n / d;
  q |= q * d != n;
  // A subnormal quotient rounds as its sum with the least normal number does.
  int e = i - j - 39, normal = clamp(-126 - e, 0, 63);
  ulong least = q >> normal ? 0 : 1ul << normal;
  return copysign(ldexp(convert_float_rte(q + least) - least, e), a * b);
}
float4 divide_float4(float4 a, float4 b) {
  return (float4)(divide_float(a.s0, b.s0), divide_float(a.s1, b.s1),
                  divide_float(a.s2, b.s2), divide_float(a.s3, b.s3));
}
float root_float(float x) {
  if (!isfinite(x) || x <= 0) return sqrt(x);
  int e;
  ulong n = (ulong)(frexp(x, &e) * 0x1p24f);
  n <<= 26 + (e & 1);
  ulong r = (ulong)sqrt((float)n);
  while (r * r > n) --r;
  while ((r + 1) * (r + 1) <= n) ++r;
  return ldexp(convert_float_rte(2 * r | (r * r != n)), (e - (e & 1)) / 2 - 26);
}
#else
#define divide_float(a, b) (a / b)
#define divide_float4(a, b) (a / b)
#define root_float(x) sqrt(x)
#endif
)";

std::string accel::printOpenCL(gpu::GPUModuleOp module, bool usesFloat64) {
  std::string text = "// Generated by Tenon.\n";
  llvm::raw_string_ostream stream(text);
  if (usesFloat64)
    stream << "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
  stream << roundedArithmetic;
  for (gpu::GPUFuncOp function : module.getOps<gpu::GPUFuncOp>())
    Printer(stream).print(function);
  return text;
}
