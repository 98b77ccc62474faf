// Runs threads.onnxtxt from eight threads at once, through the C++ wrapper.
// With a second argument they break the rule, and share one session.

#include "tenon/RuntimeCpp.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cstdio>
#include <fstream>
#include <thread>

using namespace tenon::rt;

constexpr int64_t callers = 8, rounds = 12, width = 96;

/// Whether a run gives the exact product, and a bad index its own error.
static bool isRight(Session &session, int64_t caller, int64_t rows) {
  std::vector<float> x(rows * width, static_cast<float>(caller + 1));
  int64_t row = rows;
  try {
    session.run({{x.data(), {rows, width}}, {&row, {}}});
    return false;
  } catch (const Error &error) {
    if (error.status() != TENON_RUN_FAILED ||
        !std::string_view(error.what()).starts_with("node 'pick'"))
      return false;
  }
  row = rows - 1;
  Tensor y = session.run({{x.data(), {rows, width}}, {&row, {}}}).at(0);
  return y.shape() == std::vector{rows, rows} &&
         std::all_of(y.data<float>(), y.data<float>() + y.size(),
                     [&](float value) { return value == x[0] * x[0] * width; });
}

int main(int argc, char **argv) {
  std::ifstream file(argv[1], std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  const Model model = Model::fromMemory(bytes.data(), bytes.size());
  Session shared(model, 1);

  std::atomic<int> right = 0;
  std::barrier together(callers);
  std::vector<std::jthread> threads;
  threads.reserve(callers);
  for (int64_t caller = 0; caller < callers; ++caller)
    threads.emplace_back([&, caller] {
      together.arrive_and_wait();
      Session own(model, 1 + caller % 3);
      for (int64_t round = 0; round < rounds; ++round)
        right.fetch_add(
            isRight(argc > 2 ? shared : own, caller, 1 + 29 * round + caller),
            std::memory_order_relaxed);
    });
  threads.clear();
  std::printf("%d runs of '%s' were right\n", right.load(),
              model.outputs().at(0).name);
}
