// std::atomic, for code with no C++ library.

#ifndef TENON_RUNTIME_CORE_ATOMIC_H
#define TENON_RUNTIME_CORE_ATOMIC_H

namespace tenon::core {

/// Each access is sequentially consistent unless its name says otherwise.
template <typename T>
class Atomic {
public:
  T load() const { return read<__ATOMIC_SEQ_CST>(); }
  T loadRelaxed() const { return read<__ATOMIC_RELAXED>(); }
  void store(T next) { __atomic_store(&value, &next, __ATOMIC_SEQ_CST); }
  void storeRelaxed(T next) { __atomic_store(&value, &next, __ATOMIC_RELAXED); }
  T exchange(T next) {
    return __atomic_exchange_n(&value, next, __ATOMIC_SEQ_CST);
  }
  T fetchAdd(T amount) {
    return __atomic_fetch_add(&value, amount, __ATOMIC_SEQ_CST);
  }
  T fetchOr(T bits) {
    return __atomic_fetch_or(&value, bits, __ATOMIC_SEQ_CST);
  }
  /// If it fails, `expected` becomes the value that was found.
  bool compareExchange(T &expected, T next) {
    return __atomic_compare_exchange(&value, &expected, &next, /*weak=*/false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  }

  /// For the system's calls.
  T *address() { return &value; }

private:
  template <int Order>
  T read() const {
    T found;
    __atomic_load(&value, &found, Order);
    return found;
  }

  alignas(sizeof(T)) T value{};
};

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_ATOMIC_H
