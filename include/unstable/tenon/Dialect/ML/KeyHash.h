// The hash function of `ml.lookup`. `Word` is uint64_t where a table is built,
// and an `nn::Expr` of i64 in the code that searches it.

#ifndef TENON_DIALECT_ML_KEYHASH_H
#define TENON_DIALECT_ML_KEYHASH_H

#include <cstdint>

namespace tenon::ml {

/// Adds a sign-extended element to a key's hash, which starts at 0. This is
/// Fibonacci hashing: the factor is 2^64 over the golden ratio.
template <typename Word>
Word extendHash(Word hash, Word element) {
  return (hash + element) * uint64_t(0x9E3779B97F4A7C15);
}

/// The bucket of a key, from the high bits of its hash. `shiftRight` is a
/// logical shift, and there are at most 2^32 buckets.
template <typename Word, typename Shift>
Word getBucket(Word hash, Word buckets, Shift shiftRight) {
  // The hash is linear in the elements, so regular keys would cluster without
  // this step.
  hash = extendHash(hash, shiftRight(hash, 29));
  return shiftRight(shiftRight(hash, 32) * buckets, 32);
}

} // namespace tenon::ml

#endif // TENON_DIALECT_ML_KEYHASH_H
