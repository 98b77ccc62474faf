// Loads the input as a .tenon file, in the runtime and in `tenon inspect`. The
// linker sends dlopen here, so that no code and no driver is ever loaded.

#include "Commands/Commands.h"
#include "Commands/Picture.h"
#include "Fuzz.h"
#include "tenon/Format/Checksum.h"
#include "tenon/Format/ModelFile.h"
#include "tenon/Format/ModelReader.h"
#include "tenon/Runtime/Extension.h"
#include "tenon/Runtime/HostApi.h"
#include "tenon/Support/DataTypes.h"
#include "llvm/Support/JSON.h"

#include <dlfcn.h>

using namespace tenon;
using fuzz::require;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void *__real_dlopen(const char *path, int flags);

/// This program stands in for a model's code, and no other library exists.
void *__wrap_dlopen(const char *path, int flags) {
  bool isCode =
      StringRef(path).starts_with("/proc/self/fd/") && !(flags & RTLD_NOLOAD);
  return __real_dlopen(isCode ? nullptr : "/dev/null/library", flags);
}

int32_t tenon_init(const TenonHostApi *) { return 0; }

int32_t tenon_main(TenonCall *, const void *, const void *const *,
                   const int64_t *) {
  return 1;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

/// Makes the size and the checksums right, or nearly no mutant would get past
/// them.
static void repair(std::string &bytes) {
  bytes.resize(alignSegment(bytes.size()));
  auto &preamble = *reinterpret_cast<Preamble *>(bytes.data());
  preamble.fileBytes = bytes.size();
  if (preamble.headerBytes < sizeof preamble ||
      preamble.headerBytes > bytes.size())
    return;
  std::string_view header(bytes.data(), preamble.headerBytes),
      segments = std::string_view(bytes).substr(header.size());

  std::vector<const schema::Segment *> all;
  flatbuffers::Verifier verifier(
      reinterpret_cast<const uint8_t *>(header.data()), header.size());
  if (schema::VerifyModelBuffer(verifier))
    for (const auto *code : *schema::GetModel(header.data())->executables()) {
      all.insert(all.end(), {code->code(), code->weights()});
      if (const schema::Device *device = code->device())
        all.insert(all.end(), {device->code(), device->weights()});
    }
  for (const schema::Segment *segment : all)
    if (segment->offset() <= segments.size())
      *const_cast<schema::Segment *>(segment) = {
          segment->offset(), segment->size(),
          crc32c(segments.substr(segment->offset(),
                                 alignSegment(segment->size())))};
  preamble.headerChecksum = computeHeaderChecksum(header);
}

static void checkTensor(const TenonTensorInfo &info) {
  require(findDataType(info.dtype), "a known type");
  std::span shape(info.shape, info.rank);
  require(!joinText(info.name, formatExtents(shape, info.symbols)).empty(),
          "a name and a shape that can be printed");
}

static TenonStatus loadInRuntime(std::string_view bytes) {
  TenonModel *model = nullptr;
  TenonStatus status =
      tenon_model_load_memory(bytes.data(), bytes.size(), nullptr, &model);
  require(status == TENON_OK ? model != nullptr : *tenon_last_error() != '\0',
          "a model or a reason");
  for (size_t i = 0; i < tenon_model_input_count(model); ++i)
    checkTensor(*tenon_model_input(model, i));
  for (size_t i = 0; i < tenon_model_output_count(model); ++i)
    checkTensor(*tenon_model_output(model, i));
  tenon_model_free(model);
  return status;
}

/// What `tenon inspect` prints.
static std::string inspect(const std::vector<std::string> &arguments) {
  char *buffer = nullptr;
  size_t size = 0;
  FILE *real = std::exchange(stdout, ::open_memstream(&buffer, &size));
  int status = driver::inspectMain(arguments);
  std::fclose(std::exchange(stdout, real));
  require(status == cli::exitSuccess, "a sound file to be inspected");
  std::string printed(buffer, size);
  std::free(buffer);
  return printed;
}

bool fuzz::tryInput(std::string_view input) {
  // One value of the stored checksum's first byte leaves the input as it is.
  std::string bytes(input);
  if (bytes.size() >= sizeof(Preamble) &&
      bytes[offsetof(Preamble, headerChecksum)] != '\xFF')
    repair(bytes);
  // The copy has no spare room, and starts at an odd address.
  std::vector<char> exact(bytes.size() + 1);
  std::ranges::copy(bytes, exact.begin() + 1);
  std::string_view file(exact.data() + 1, bytes.size());

  TenonStatus status = loadInRuntime(file);
  Result<CompiledModel> model = readCompiledModel(file);
  require(model || status != TENON_OK, "the runtime to refuse a damaged file");
  if (!model)
    return false;

  // The runtime reads attributes only once it has a plugin's kernel.
  for (const Executable &executable : model->executables)
    for (const KernelSummary &kernel : executable.kernels)
      if (kernel.custom)
        for (const PlainAttribute &attribute : kernel.custom->attributes)
          AttributeView::create(attribute);

  std::string path = writeScratchFile("model.tenon", file);
  inspect({path});
  require(
      !errorToBool(llvm::json::parse(inspect({path, "--json"})).takeError()),
      "valid JSON");
  if (Result<std::string> dot = driver::drawAsDot(*model, "title"))
    require(llvm::json::isUTF8(*dot) &&
                llvm::count(*dot, '<') + StringRef(*dot).count(" -> n") ==
                    static_cast<size_t>(llvm::count(*dot, '>')),
            "names to stay text in a picture");
  return true;
}
