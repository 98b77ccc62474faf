// Builds an ELF object file that holds only data. LLVM's own writer would keep
// several copies of the weights.

#ifndef TENON_LIB_STANDALONE_DATAOBJECT_H
#define TENON_LIB_STANDALONE_DATAOBJECT_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/Files.h"
#include "llvm/BinaryFormat/ELF.h"

namespace tenon::standalone {

class DataObject {
public:
  /// A place in the object, or in another one.
  struct Address {
    uint32_t symbol;
    uint64_t offset;
    Address operator+(uint64_t bytes) const { return {symbol, offset + bytes}; }
  };

  explicit DataObject(bool isArm);

  /// Adds zeros, which `set` and `point` then fill in.
  Address reserve(size_t bytes);
  Address addString(std::string_view text);
  /// The bytes must outlive this object.
  Address addWeights(const Executable &executable);

  template <typename T>
  void set(Address place, const T &value) {
    tables.replace(place.offset, sizeof value,
                   reinterpret_cast<const char *>(&value), sizeof value);
  }
  void point(Address place, Address target);

  /// Symbols are hidden, so no shared library exports them.
  Address import(std::string_view name);
  void define(std::string_view name, Address place);

  Result<MappedBytes> write() const;

private:
  uint32_t addSymbol(std::string_view name, uint16_t section, uint64_t value);

  bool isArm;
  std::string tables, names;
  std::vector<WeightPiece> weights;
  uint64_t weightBytes = 0;
  std::vector<llvm::ELF::Elf64_Sym> symbols;
  std::vector<llvm::ELF::Elf64_Rela> relocations;
};

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_DATAOBJECT_H
