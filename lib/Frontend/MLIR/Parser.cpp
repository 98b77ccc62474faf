// Runs MLIR's parsers. They trust their input: the text parser recurses with no
// limit, and the bytecode reader checks few of its indices. So a child process
// tries each file first.

#include "Source.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "tenon/Support/Limits.h"
#include "tenon/Transforms/Linalg/Passes.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"

#include <csignal>
#include <fcntl.h>
#include <fstream>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::mlir_frontend;

constexpr StringLiteral bytecodeMagic = "ML\xefR";
constexpr StringLiteral byteOrderMark = "\xEF\xBB\xBF";

bool mlir_frontend::looksLikeMLIR(StringRef content) {
  if (content.starts_with(bytecodeMagic))
    return true;
  content.consume_front(byteOrderMark);
  for (content = content.ltrim(); content.starts_with("//");)
    content = content.substr(content.find_first_of("\r\n")).ltrim();
  // An alias. In other formats, '#' starts a comment.
  if (content.starts_with("#") || content.starts_with("!"))
    return content.drop_front()
               .drop_while([](char c) { return llvm::isAlnum(c) || c == '_'; })
               .ltrim()
               .starts_with("=") &&
           content.contains("func.func");
  content.consume_front("\"");
  return llvm::is_contained(
      {"module", "builtin.module", "func.func", "ml_program.global"},
      content.take_while(
          [](char c) { return llvm::isAlpha(c) || c == '.' || c == '_'; }));
}

/// Later versions of MLIR print TOSA's enums with no quotes.
static std::string quoteTosaEnums(StringRef text) {
  std::string quoted;
  quoted.reserve(text.size());
  for (size_t at = 0; (at = text.find("mode = ")) != StringRef::npos;) {
    quoted += text.take_front(at + strlen("mode = "));
    text = text.drop_front(at + strlen("mode = "));
    for (StringRef word :
         {"PROPAGATE", "IGNORE", "SINGLE_ROUND", "DOUBLE_ROUND",
          "INEXACT_ROUND", "BILINEAR", "NEAREST_NEIGHBOR"})
      if (text.consume_front(word))
        quoted += ("\"" + word + "\"").str();
  }
  return quoted += text;
}

//===----------------------------------------------------------------------===//
// Depth
//===----------------------------------------------------------------------===//

namespace {
/// Measures the nesting that later steps recurse over.
class DepthCheck {
public:
  bool fits(Operation *op, int levels) {
    if (levels < 0 || !fits(op->getAttrDictionary(), attributeLevels) ||
        !fits(LocationAttr(op->getLoc()), attributeLevels))
      return false;
    auto allFit = [&](TypeRange types) {
      return llvm::all_of(
          types, [&](Type type) { return fits(type, attributeLevels); });
    };
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (!allFit(block.getArgumentTypes()) ||
            !llvm::all_of(block, [&](Operation &inner) {
              return fits(&inner, levels - 1);
            }))
          return false;
    return allFit(op->getResultTypes());
  }

private:
  /// A location may hold a whole Python stack.
  static constexpr int attributeLevels = 10 * limits::nesting;

  static bool fits(AffineExpr expr, int levels) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    return !binary || (levels > 0 && fits(binary.getLHS(), levels - 1) &&
                       fits(binary.getRHS(), levels - 1));
  }

  template <typename Element>
  bool fits(Element element, int levels) {
    // What fitted into fewer levels needs no second look.
    auto [known, isNew] =
        seen.try_emplace(element.getAsOpaquePointer(), levels);
    if (!isNew && known->second <= levels)
      return true;
    known->second = levels;
    bool all = levels > 0;
    if constexpr (std::is_base_of_v<Attribute, Element>)
      if (auto map = dyn_cast<AffineMapAttr>(Attribute(element)))
        for (AffineExpr expr : map.getValue().getResults())
          all = all && fits(expr, limits::nesting);
    auto visit = [&](auto part) { all = all && fits(part, levels - 1); };
    element.walkImmediateSubElements(visit, visit);
    return all;
  }

  DenseMap<const void *, int> seen;
};
} // namespace

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

static void takeNames(const AsmParserState &state, Source &source) {
  auto spell = [](SMRange range) {
    StringRef text(range.Start.getPointer(),
                   range.End.getPointer() - range.Start.getPointer());
    return text.ltrim('%').str();
  };
  for (const auto &block : state.getBlockDefs())
    for (auto [value, place] :
         llvm::zip(block.block->getArguments(), block.arguments))
      source.names[value] = spell(place.loc);
  for (const auto &op : state.getOpDefs())
    for (auto [index, group] : llvm::enumerate(op.resultGroups)) {
      unsigned end = index + 1 < op.resultGroups.size()
                         ? op.resultGroups[index + 1].startIndex
                         : op.op->getNumResults();
      for (unsigned i = group.startIndex; i < end; ++i)
        source.names[op.op->getResult(i)] =
            spell(group.definition.loc) +
            (end - group.startIndex > 1 ? joinText("#", i - group.startIndex)
                                        : "");
    }
}

/// Bytecode has no names, so these are the ones that `tenon-opt` prints.
static void makeNames(Source &source) {
  for (auto function : source.module->getOps<func::FuncOp>()) {
    AsmState state(function,
                   OpPrintingFlags().useLocalScope().assumeVerified());
    auto name = [&](Value value) {
      std::string text;
      llvm::raw_string_ostream stream(text);
      value.printAsOperand(stream, state);
      source.names[value] = text.substr(1);
    };
    llvm::for_each(function.getBody().getArguments(), name);
    for (Operation &op : function.getOps())
      llvm::for_each(op.getResults(), name);
  }
}

static Result<Source> read(MLIRContext &context, const llvm::SourceMgr &files) {
  std::string problem;
  ScopedDiagnosticHandler capture(&context, [&](Diagnostic &found) {
    if (!problem.empty() || found.getSeverity() != DiagnosticSeverity::Error)
      return;
    if (auto place = found.getLocation()->findInstanceOf<FileLineColLoc>();
        place && place.getLine() != 0)
      problem = joinText(place.getFilename().str(), ":", place.getLine(), ":",
                         place.getColumn(), ": ");
    problem += found.str();
  });
  llvm::MemoryBufferRef file = *files.getMemoryBuffer(files.getMainFileID());
  bool isText = !isBytecode(file);
  Block block;
  AsmParserState state;
  ParserConfig config(&context);
  if (failed(isText ? parseAsmSourceFile(files, &block, config, &state)
                    : readBytecodeFile(file, &block, config)))
    return Failure(problem.empty() ? "the file is damaged" : problem);
  Source source;
  source.module = detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, &context, UnknownLoc::get(&context));
  if (!source.module)
    return Failure(problem);
  if (!DepthCheck().fits(source.module->getOperation(), limits::nesting))
    return Failure("its regions, attributes or types nest too deeply");
  if (isText)
    takeNames(state, source);
  else
    makeNames(source);
  return std::move(source);
}

/// Whether `work` returns, within the time and memory that a file of `size`
/// bytes can need. True if there is no way to try.
static bool survives(size_t size, function_ref<void()> work) {
  constexpr size_t spareBytes = size_t(1) << 30, bytesPerByte = 256;
  constexpr size_t spareSeconds = 60, bytesPerSecond = 100'000;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return true;
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  pid_t child = fork();
  if (child == 0) {
    for (int signal :
         {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGALRM})
      std::signal(signal, SIG_DFL);
    close(STDERR_FILENO);
    rlim_t bytes = pages * llvm::sys::Process::getPageSizeEstimate() +
                   spareBytes + bytesPerByte * size;
    rlimit noCore{0, 0}, memory{bytes, bytes};
    setrlimit(RLIMIT_CORE, &noCore);
    if (pages != 0)
      setrlimit(RLIMIT_AS, &memory);
    alarm(spareSeconds + size / bytesPerSecond);
    // An exception must not unwind into this copy of the caller.
    [&]() noexcept { work(); }();
    _exit(write(ends[1], "", 1) != 1);
  }
  close(ends[1]);
  // A host that ignores SIGCHLD would hide the exit status.
  char mark = 0;
  bool returned =
      child < 0 || TEMP_FAILURE_RETRY(::read(ends[0], &mark, 1)) == 1;
  close(ends[0]);
  if (child > 0)
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return returned;
}

/// Says so if another version of MLIR wrote the bytecode.
static std::string describeProducer(StringRef content) {
  // The magic number is followed by one byte for the format's version.
  StringRef producer = content.substr(bytecodeMagic.size() + 1)
                           .take_while(llvm::isPrint)
                           .take_front(40);
  unsigned major = 0;
  if (StringRef rest = producer; !rest.consume_front("MLIR") ||
                                 rest.consumeInteger(10, major) ||
                                 major == LLVM_VERSION_MAJOR)
    return "";
  return ("it was written by " + producer +
          ", but Tenon has MLIR " LLVM_VERSION_STRING
          "; save it as text, which changes less between versions")
      .str();
}

FailureOr<Source> mlir_frontend::parse(MLIRContext &context, StringRef content,
                                       StringRef path) {
  DialectRegistry dialects;
  registerLinalgDialects(dialects);
  context.appendDialectRegistry(dialects);
  // Exporters leave attributes of their own dialects.
  auto restore = llvm::make_scope_exit(
      [&, allowed = context.allowsUnregisteredDialects()] {
        context.allowUnregisteredDialects(allowed);
      });
  context.allowUnregisteredDialects();

  bool isText = !content.starts_with(bytecodeMagic);
  StringRef name = llvm::sys::path::filename(path);
  std::string text;
  std::unique_ptr<llvm::MemoryBuffer> buffer;
  if (isText) {
    content.consume_front(byteOrderMark);
    text = quoteTosaEnums(content);
    buffer = llvm::MemoryBuffer::getMemBuffer(text, name);
  } else {
    // The weights in bytecode are aligned relative to its start.
    auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
        content.size(), name, llvm::Align(4096));
    if (!copy)
      return emitError(UnknownLoc::get(&context), "the file is too large");
    llvm::copy(content, copy->getBufferStart());
    buffer = std::move(copy);
  }
  llvm::SourceMgr files;
  files.AddNewSourceBuffer(std::move(buffer), SMLoc());

  Result<Source> source =
      survives(content.size(), [&] { (void)read(context, files); })
          ? read(context, files)
          : Failure("MLIR cannot read the file, which is damaged or nests too "
                    "deeply");
  if (source)
    return std::move(*source);
  InFlightDiagnostic error =
      emitError(UnknownLoc::get(&context), source.message());
  if (std::string producer = isText ? "" : describeProducer(content);
      !producer.empty())
    error.attachNote() << producer;
  else if (StringRef(text).contains("!torch."))
    error.attachNote() << "the torch dialect is not supported; export with the "
                          "output type 'linalg-on-tensors' or 'tosa'";
  return error;
}
