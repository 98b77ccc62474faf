// An interpreter for the PTX that LLVM emits, written from the PTX ISA.
//
// It is stricter than a GPU. It ends the process on an instruction that it does
// not know, an access that is misaligned or outside the kernel's buffers, a
// race on shared memory, a read of shared memory that the block has not
// written, and a barrier that not every thread reaches.

#ifndef TENON_TEST_MOCKCUDA_MACHINE_H
#define TENON_TEST_MOCKCUDA_MACHINE_H

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace mock {

constexpr size_t maxThreads = 256;

/// Ends the process, as the code under test has broken a rule of CUDA.
[[noreturn]] void violate(const std::string &rule);
inline void require(bool condition, const char *rule) {
  if (!condition)
    violate(rule);
}

/// One value for each thread. Each reader ignores the bits beyond its type.
using Register = uint64_t *;
/// The threads that run an instruction together, in rising order.
using Threads = std::span<const uint32_t>;
using Action = std::function<void(Threads)>;

/// An instruction as written, as in `ld.global.v2.f32 {%r1, %r2}, [%rd1+8]`.
struct Statement {
  /// The name, then each modifier.
  std::vector<std::string> words;
  /// Each is one register, or the registers of a list in braces.
  std::vector<std::vector<Register>> operands;
  /// What an address in brackets adds to its register.
  int64_t offset = 0;
};

/// The memory that one launch can reach.
class Memory {
public:
  std::vector<std::span<char>> buffers;

  char *getGlobal(uint64_t address, size_t bytes) const;
  char *getShared(uint64_t address, size_t bytes, uint32_t thread, bool writes);

  /// Gives the address of a new array.
  uint64_t addShared(size_t bytes);
  size_t getSharedBytes() const { return shared.size(); }
  /// Races are then tracked for pieces of at most this size.
  void expectShared(size_t bytes);
  void startBlock() { blockStart = ++epoch; }
  void passBarrier() { ++epoch; }

private:
  /// Who last used a piece, and between which barriers.
  struct Use {
    uint32_t writeEpoch = 0, readEpoch = 0;
    uint16_t writer = 0, reader = 0;
  };

  std::vector<char> shared;
  std::vector<Use> uses;
  unsigned pieceShift = 2;
  uint32_t epoch = 0, blockStart = 0;
};

/// The effect of anything but a branch, a barrier or a return.
Action decode(const Statement &statement, Memory &memory);

class Kernel {
public:
  /// `text` runs from the name of an `.entry` to the end of its body.
  explicit Kernel(const std::string &text);

  size_t getParameterCount() const { return parameters.size(); }
  size_t getMaxThreads() const { return threadLimit; }
  size_t getSharedBytes() const { return memory.getSharedBytes(); }
  void run(uint32_t blocks, uint32_t threads, std::span<const uint64_t> values,
           std::vector<std::span<char>> buffers);

private:
  struct Instruction {
    /// A `Meeting` waits for the whole block and then has its effect.
    enum Kind : uint8_t { Plain, Branch, Return, Meeting } kind = Plain;
    Action action;
    Register guard = nullptr;
    bool guardValue = true;
    /// Whether a branch leads here.
    bool isTarget = false;
    std::string label;
    size_t target = 0;
  };

  Register getRegister(const std::string &name);
  void parse(std::string line);
  void runBlock(uint32_t count);

  std::vector<Instruction> code;
  std::map<std::string, size_t> labels;
  std::map<std::string, std::vector<uint64_t>> registers;
  std::vector<Register> parameters;
  size_t threadLimit = maxThreads;
  Memory memory;
};

/// The kernels of a module by name.
std::map<std::string, Kernel> parseModule(const std::string &text);

} // namespace mock

#endif // TENON_TEST_MOCKCUDA_MACHINE_H
