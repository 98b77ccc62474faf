// Lays out the segments in a memory file, maps that, and relocates it.

#include "SharedObject.h"

#include "tenon/Support/Files.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::runtime;

namespace {

#ifdef __x86_64__
constexpr uint32_t relativeRelocation = R_X86_64_RELATIVE;
#else
constexpr uint32_t relativeRelocation = R_AARCH64_RELATIVE;
#endif

/// What the small code model can address.
constexpr uint64_t maxImageBytes = uint64_t{2} << 30;

/// Reads parts of an ELF file of any alignment. One that is out of bounds comes
/// out empty or as zeros, and clears `isSound`.
struct Reader {
  std::string_view file;
  bool isSound = true;

  std::string_view slice(uint64_t offset, uint64_t size) {
    isSound &= offset <= file.size() && size <= file.size() - offset;
    return isSound ? file.substr(offset, size) : "";
  }

  /// An entry of the table that starts at `offset`.
  template <typename Entry>
  Entry read(uint64_t offset, uint64_t index = 0) {
    Entry entry{};
    std::ranges::copy(slice(offset + index * sizeof entry, sizeof entry),
                      reinterpret_cast<char *>(&entry));
    return entry;
  }

  template <typename Entry, typename Visit>
  void forEach(uint64_t offset, uint64_t count, Visit visit) {
    for (uint64_t i = 0; i < count && isSound; ++i)
      visit(read<Entry>(offset, i));
  }
};

int getProtection(const Elf64_Phdr &segment) {
  return PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0) |
         (segment.p_flags & PF_X ? PROT_EXEC : 0);
}

Outcome refuse(TenonStatus status, std::string_view reason) {
  return {status, "cannot load the model's code: ", reason};
}

Outcome refuseLayout() {
  return refuse(TENON_UNSUPPORTED, "it is not a shared object of Tenon's");
}

Outcome refuseSystem(int code) {
  return refuse(code == EACCES || code == EPERM ? TENON_UNSUPPORTED
                                                : TENON_OUT_OF_RESOURCES,
                std::strerror(code));
}

} // namespace

SharedObject::~SharedObject() {
  if (base)
    munmap(base, size);
}

Outcome SharedObject::load(std::string_view bytes) {
  Reader elf{bytes};
  auto header = elf.read<Elf64_Ehdr>(0);
  if (!bytes.starts_with(ELFMAG) || header.e_type != ET_DYN)
    return refuseLayout();

  // Segments are in order of address, and no two share a page.
  uint64_t page = getpagesize();
  std::string image;
  std::vector<Elf64_Phdr> segments;
  elf.forEach<Elf64_Phdr>(
      header.e_phoff, header.e_phnum, [&](const Elf64_Phdr &segment) {
        if (segment.p_type != PT_LOAD)
          return;
        std::string_view contents =
            elf.slice(segment.p_offset, segment.p_filesz);
        elf.isSound &=
            segment.p_vaddr / page * page >= image.size() &&
            segment.p_filesz <= segment.p_memsz &&
            std::max(segment.p_vaddr, segment.p_memsz) <= maxImageBytes;
        if (!elf.isSound)
          return;
        image.resize(segment.p_vaddr + segment.p_memsz);
        std::ranges::copy(contents, image.data() + segment.p_vaddr);
        segments.push_back(segment);
      });
  if (!elf.isSound || image.empty())
    return refuseLayout();

  void *address = mmap(nullptr, image.size(), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED)
    return refuseSystem(errno);
  base = static_cast<char *>(address);
  size = image.size();

  auto relocate = [&](const Elf64_Rela &relocation) {
    const char *value = base + relocation.r_addend;
    elf.isSound &= ELF64_R_TYPE(relocation.r_info) == relativeRelocation &&
                   relocation.r_offset < size &&
                   sizeof value <= size - relocation.r_offset;
    if (elf.isSound)
      std::memcpy(&image[relocation.r_offset], &value, sizeof value);
  };
  auto readSection = [&](const Elf64_Shdr &section) {
    if (section.sh_type == SHT_RELA)
      elf.forEach<Elf64_Rela>(section.sh_offset,
                              section.sh_size / sizeof(Elf64_Rela), relocate);
    if (section.sh_type != SHT_DYNSYM)
      return;
    auto table = elf.read<Elf64_Shdr>(header.e_shoff, section.sh_link);
    std::string names(elf.slice(table.sh_offset, table.sh_size));
    elf.forEach<Elf64_Sym>(
        section.sh_offset, section.sh_size / sizeof(Elf64_Sym),
        [&](const Elf64_Sym &symbol) {
          if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < names.size())
            exports.emplace_back(&names[symbol.st_name], symbol.st_value);
        });
  };
  elf.forEach<Elf64_Shdr>(header.e_shoff, header.e_shnum, readSection);
  if (!elf.isSound)
    return refuseLayout();

  // Code is mapped from a file, since a system that forbids writable code, as
  // systemd's MemoryDenyWriteExecute does, still allows that.
  int descriptor = createMemoryFile("tenon-model");
  if (descriptor < 0)
    return refuseSystem(errno);
  int code = writeToDescriptor(descriptor, image);
  for (const Elf64_Phdr &segment : segments) {
    uint64_t start = segment.p_vaddr / page * page;
    if (!code && mmap(base + start, segment.p_vaddr + segment.p_memsz - start,
                      getProtection(segment), MAP_PRIVATE | MAP_FIXED,
                      descriptor, static_cast<off_t>(start)) == MAP_FAILED)
      code = errno;
  }
  close(descriptor);
  return code ? refuseSystem(code) : Outcome();
}

void *SharedObject::find(std::string_view name) const {
  for (const auto &[exported, offset] : exports)
    if (exported == name && offset < size)
      return base + offset;
  return nullptr;
}
