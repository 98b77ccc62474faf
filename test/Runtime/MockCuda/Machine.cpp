// Reads PTX, schedules a block's threads, and watches their memory.

#include "Machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

using namespace mock;

void mock::violate(const std::string &rule) {
  std::fprintf(stderr, "mock CUDA driver: %s\n", rule.c_str());
  std::_Exit(99);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

char *Memory::getGlobal(uint64_t address, size_t bytes) const {
  require((address & (bytes - 1)) == 0, "a misaligned global access");
  for (std::span<char> buffer : buffers) {
    uint64_t offset = address - reinterpret_cast<uint64_t>(buffer.data());
    if (offset < buffer.size() && offset + bytes <= buffer.size())
      return &buffer[offset];
  }
  violate("an access outside the kernel's buffers");
}

char *Memory::getShared(uint64_t address, size_t bytes, uint32_t thread,
                        bool writes) {
  require((address & (bytes - 1)) == 0, "a misaligned shared access");
  require(address < shared.size(), "an access outside shared memory");
  constexpr uint16_t several = maxThreads;
  for (Use &use :
       std::span(&uses[address >> pieceShift], bytes >> pieceShift)) {
    bool othersRead = use.readEpoch == epoch && use.reader != thread;
    require((use.writeEpoch != epoch || use.writer == thread) &&
                !(writes && othersRead),
            "a race on shared memory");
    if (writes) {
      use.writeEpoch = epoch;
      use.writer = thread;
    } else {
      require(use.writeEpoch >= blockStart,
              "a read of unwritten shared memory");
      use.readEpoch = epoch;
      use.reader = othersRead ? several : thread;
    }
  }
  return &shared[address];
}

uint64_t Memory::addShared(size_t bytes) {
  // The gap is never written, so reading past an array's end is noticed.
  constexpr size_t gap = 256;
  size_t address = shared.size();
  shared.resize(address + (bytes / gap + 2) * gap);
  uses.resize(shared.size());
  return address;
}

void Memory::expectShared(size_t bytes) {
  while (bytes >> pieceShift == 0)
    --pieceShift;
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

/// The pieces of `text` between any of `separators`, but for empty ones.
static std::vector<std::string> split(const std::string &text,
                                      const char *separators) {
  std::vector<std::string> pieces;
  size_t end = 0, start = 0;
  while ((start = text.find_first_not_of(separators, end)) != text.npos) {
    end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
  }
  return pieces;
}

/// A number, a parameter and a shared array's address are registers too.
Register Kernel::getRegister(const std::string &name) {
  auto [entry, isNew] = registers.try_emplace(name);
  if (isNew) {
    uint64_t value = 0;
    if (name.starts_with("0f") || name.starts_with("0d"))
      value = std::strtoull(&name[2], nullptr, 16);
    else if (name[0] == '-' || std::isdigit(name[0]))
      value = std::strtoull(name.c_str(), nullptr, 0);
    entry->second.assign(maxThreads, value);
  }
  return entry->second.data();
}

void Kernel::parse(std::string line) {
  for (size_t colon = 0; (colon = line.find(':')) != line.npos;) {
    labels[split(line.substr(0, colon), " {}").back()] = code.size();
    line.erase(0, colon + 1);
  }
  line.erase(0, line.find_first_not_of(" {}"));
  std::vector<std::string> tokens = split(line, " ,[]");
  if (tokens.empty() || tokens[0] == ".reg" || tokens[0] == ".pragma")
    return;
  if (tokens[0] == ".shared") {
    std::fill_n(getRegister(tokens[tokens.size() - 2]), maxThreads,
                memory.addShared(std::stoul(tokens.back())));
    return;
  }

  Instruction &instruction = code.emplace_back();
  if (tokens[0][0] == '@') {
    instruction.guardValue = tokens[0][1] != '!';
    instruction.guard = getRegister(split(tokens[0], "@!")[0]);
    tokens.erase(tokens.begin());
  }
  Statement statement{split(tokens[0], ".")};
  const std::string &name = statement.words[0];
  bool isInList = false;
  for (const std::string &token : std::span(tokens).subspan(1)) {
    if (!isInList)
      statement.operands.emplace_back();
    isInList = (isInList || token.front() == '{') && token.back() != '}';
    std::vector<std::string> parts = split(token, "{}+");
    if (!parts.empty())
      statement.operands.back().push_back(getRegister(parts[0]));
    if (parts.size() > 1)
      statement.offset = std::stoll(parts[1]);
  }

  if (name == "bra") {
    instruction.kind = Instruction::Branch;
    instruction.label = tokens[1];
    return;
  }
  require(!instruction.guard, "only a branch may have a predicate here");
  if (name == "ret") {
    instruction.kind = Instruction::Return;
    return;
  }
  if (name == "bar" || name == "barrier" || name == "mma")
    instruction.kind = Instruction::Meeting;
  instruction.action = decode(statement, memory);
}

Kernel::Kernel(const std::string &text) {
  size_t body = text.find('{');
  std::vector<std::string> header = split(text.substr(0, body), " \t\n(),");
  for (size_t i = 1; i < header.size(); ++i) {
    if (header[i].starts_with(header[0] + "_param_"))
      parameters.push_back(getRegister(header[i]));
    else if (header[i] == ".maxntid" || header[i] == ".reqntid")
      threadLimit = std::stoul(header[i + 1]);
    else if (header[i] == ".param")
      require(header[i + 1].ends_with("64"), "a parameter is not of 8 bytes");
  }

  std::string statements;
  for (const std::string &line : split(text.substr(body), "\n"))
    statements += line.substr(0, line.find("//")) + ' ';
  std::ranges::replace(statements, '\t', ' ');
  for (const std::string &statement : split(statements, ";"))
    parse(statement);
  for (Instruction &instruction : code)
    if (instruction.kind == Instruction::Branch)
      code.at(instruction.target = labels.at(instruction.label)).isTarget =
          true;
  for (uint32_t thread = 0; thread < maxThreads; ++thread)
    getRegister("%tid.x")[thread] = thread;
}

std::map<std::string, Kernel> mock::parseModule(const std::string &text) {
  require(text.find(".extern") == text.npos && text.find(".func") == text.npos,
          "the module has more than kernels");
  std::map<std::string, Kernel> kernels;
  const std::string marker = ".entry ";
  for (size_t start = 0; (start = text.find(marker, start)) != text.npos;) {
    start += marker.size();
    std::string entry = text.substr(start, text.find("\n}", start) - start);
    kernels.try_emplace(entry.substr(0, entry.find('(')), entry);
  }
  return kernels;
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

/// The threads that are furthest behind go first, so that those which a branch
/// has parted soon run together again.
void Kernel::runBlock(uint32_t count) {
  // The threads at each instruction, and those that wait at `meeting`.
  std::map<size_t, std::vector<uint32_t>> ready;
  std::vector<uint32_t> waiting;
  size_t meeting = 0;
  auto join = [](std::vector<uint32_t> &group, Threads threads) {
    auto middle = group.insert(group.end(), threads.begin(), threads.end());
    std::inplace_merge(group.begin(), middle, group.end());
  };
  for (uint32_t thread = 0; thread < count; ++thread)
    ready[0].push_back(thread);

  while (!ready.empty()) {
    auto [first, threads] = std::move(*ready.begin());
    ready.erase(ready.begin());
    size_t at = first;
    for (; code[at].kind == Instruction::Plain &&
           (at == first || !code[at].isTarget);
         ++at)
      code[at].action(threads);

    const Instruction &last = code[at];
    if (last.kind == Instruction::Plain) {
      join(ready[at], threads);
    } else if (last.kind == Instruction::Branch) {
      auto staying = std::ranges::stable_partition(threads, [&](uint32_t t) {
        return !last.guard || (last.guard[t] & 1) == last.guardValue;
      });
      if (staying.size() != threads.size())
        join(ready[last.target], {threads.begin(), staying.begin()});
      if (!staying.empty())
        join(ready[at + 1], staying);
    } else if (last.kind == Instruction::Meeting) {
      require(waiting.empty() || meeting == at, "threads wait at two barriers");
      meeting = at;
      join(waiting, threads);
      if (waiting.size() == count) {
        last.action(waiting);
        ready[at + 1].swap(waiting);
      }
    }
  }
  require(waiting.empty(), "not every thread reaches a barrier");
}

void Kernel::run(uint32_t blocks, uint32_t threads,
                 std::span<const uint64_t> values,
                 std::vector<std::span<char>> buffers) {
  memory.buffers = std::move(buffers);
  for (size_t i = 0; i < parameters.size(); ++i)
    std::fill_n(parameters[i], threads, values[i]);
  // Backwards, so that a block which writes into the next one's share is not
  // covered up.
  for (uint32_t block = blocks; block-- > 0;) {
    std::fill_n(getRegister("%ctaid.x"), threads, block);
    memory.startBlock();
    runBlock(threads);
  }
}
