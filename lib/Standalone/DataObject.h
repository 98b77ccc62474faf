// Builds an ELF object file that holds only data. LLVM's own writer would keep
// several copies of the weights.

#ifndef TENON_LIB_STANDALONE_DATAOBJECT_H
#define TENON_LIB_STANDALONE_DATAOBJECT_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/Files.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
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
  /// Adds any bytes, aligned to 8, and a zero after them.
  Address addString(std::string_view text);
  /// For elements with no pointers and no padding.
  template <typename T>
  Address addPlain(llvm::ArrayRef<T> list) {
    return addString(
        {reinterpret_cast<const char *>(list.data()), list.size() * sizeof(T)});
  }
  /// Adds an array of `T`, and calls `fill(place, item)` for each item.
  template <typename T>
  Address addArray(const auto &items, auto fill) {
    Address first = reserve(std::size(items) * sizeof(T));
    for (auto [i, item] : llvm::enumerate(items))
      fill(first + i * sizeof(T), item);
    return first;
  }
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
  /// The exception: a symbol that the program, or another library, defines.
  Address importFromProgram(std::string_view name);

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
