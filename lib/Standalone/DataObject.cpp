// Lays out the sections of a DataObject.

#include "DataObject.h"

#include "llvm/Support/MathExtras.h"

using namespace tenon;
using namespace tenon::standalone;
using namespace llvm::ELF;

namespace {
/// Tables and Weights are also the numbers of those sections' local symbols.
enum Section : uint16_t {
  None,
  Tables,
  Weights,
  Relocations,
  Symbols,
  Names,
  Stack,
  SectionCount
};
} // namespace

constexpr uint64_t alignment = 64;

template <typename T>
static std::string_view asBytes(const std::vector<T> &list) {
  return {reinterpret_cast<const char *>(list.data()), list.size() * sizeof(T)};
}

DataObject::DataObject(bool isArm)
    : isArm(isArm), names(1, '\0'), symbols(Weights + 1) {
  for (Section section : {Tables, Weights}) {
    symbols[section].setBindingAndType(STB_LOCAL, STT_SECTION);
    symbols[section].st_shndx = section;
  }
}

DataObject::Address DataObject::reserve(size_t bytes) {
  Address place{Tables, tables.size()};
  tables.append(llvm::alignTo(bytes, sizeof(int64_t)), '\0');
  return place;
}

DataObject::Address DataObject::addString(std::string_view text) {
  Address place = reserve(text.size() + 1);
  tables.replace(place.offset, text.size(), text);
  return place;
}

DataObject::Address DataObject::addWeights(const Executable &executable) {
  Address place{Weights, weightBytes};
  for (const WeightPiece &piece : executable.weights)
    weights.push_back({weightBytes + piece.offset, piece.bytes});
  weightBytes += llvm::alignTo(executable.weightBytes, alignment);
  return place;
}

void DataObject::point(Address place, Address target) {
  Elf64_Rela &entry = relocations.emplace_back();
  entry.r_offset = place.offset;
  entry.setSymbolAndType(target.symbol,
                         isArm ? +R_AARCH64_ABS64 : +R_X86_64_64);
  entry.r_addend = static_cast<int64_t>(target.offset);
}

uint32_t DataObject::addSymbol(std::string_view name, uint16_t section,
                               uint64_t value) {
  Elf64_Sym &symbol = symbols.emplace_back();
  symbol.st_name = names.size();
  symbol.setBindingAndType(STB_GLOBAL, section ? STT_OBJECT : STT_NOTYPE);
  symbol.st_other = STV_HIDDEN;
  symbol.st_shndx = section;
  symbol.st_value = value;
  names.append(name).push_back('\0');
  return symbols.size() - 1;
}

DataObject::Address DataObject::import(std::string_view name) {
  return {addSymbol(name, SHN_UNDEF, 0), 0};
}

DataObject::Address DataObject::importFromProgram(std::string_view name) {
  Address address = import(name);
  symbols[address.symbol].st_other = STV_DEFAULT;
  return address;
}

void DataObject::define(std::string_view name, Address place) {
  addSymbol(name, place.symbol, place.offset);
}

Result<MappedBytes> DataObject::write() const {
  std::string strings = names;
  std::vector<Elf64_Shdr> sections(SectionCount);
  auto declare = [&](Section section, std::string_view name, uint32_t type,
                     uint64_t flags) -> Elf64_Shdr & {
    sections[section] = {.sh_name = static_cast<uint32_t>(strings.size()),
                         .sh_type = type,
                         .sh_flags = flags,
                         .sh_addralign = alignment};
    strings.append(name).push_back('\0');
    return sections[section];
  };
  declare(Tables, ".data.rel.ro", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE);
  // On x86, linkers put large sections where they do not push a program's code
  // and data more than 2 GiB apart.
  declare(Weights, isArm ? ".rodata" : ".lrodata", SHT_PROGBITS,
          SHF_ALLOC | (isArm ? 0 : +SHF_X86_64_LARGE));
  Elf64_Shdr &fixes =
      declare(Relocations, ".rela.data.rel.ro", SHT_RELA, SHF_INFO_LINK);
  fixes.sh_link = Symbols;
  fixes.sh_info = Tables;
  fixes.sh_entsize = sizeof(Elf64_Rela);
  Elf64_Shdr &table = declare(Symbols, ".symtab", SHT_SYMTAB, 0);
  table.sh_link = Names;
  table.sh_info = Weights + 1;
  table.sh_entsize = sizeof(Elf64_Sym);
  declare(Names, ".strtab", SHT_STRTAB, 0);
  // Without it, linkers make the stack executable.
  declare(Stack, ".note.GNU-stack", SHT_PROGBITS, 0);

  const std::string_view contents[SectionCount] = {
      "", tables, "", asBytes(relocations), asBytes(symbols), strings, ""};
  uint64_t size = sizeof(Elf64_Ehdr) + asBytes(sections).size();
  for (int i = Tables; i < SectionCount; ++i) {
    sections[i].sh_offset = llvm::alignTo(size, alignment);
    sections[i].sh_size = i == Weights ? weightBytes : contents[i].size();
    size = sections[i].sh_offset + sections[i].sh_size;
  }
  Elf64_Ehdr header{
      .e_ident = {0x7F, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_REL,
      .e_machine = static_cast<Elf64_Half>(isArm ? EM_AARCH64 : EM_X86_64),
      .e_version = EV_CURRENT,
      .e_shoff = sizeof header,
      .e_ehsize = sizeof header,
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = SectionCount,
      .e_shstrndx = Names};

  Result<MappedBytes> file = MappedBytes::allocate(size);
  if (!file)
    return file;
  std::memcpy(file->data(), &header, sizeof header);
  std::ranges::copy(asBytes(sections), file->data() + sizeof header);
  for (int i = Tables; i < SectionCount; ++i)
    std::ranges::copy(contents[i], file->data() + sections[i].sh_offset);
  for (const WeightPiece &piece : weights)
    std::ranges::copy(piece.bytes, file->data() + sections[Weights].sh_offset +
                                       piece.offset);
  return file;
}
