// The part of CUDA C++ that the kernels use, for g++.
#pragma once

#include <bit>
#include <climits>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "scheduler.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// g++ would take it as leave to keep a value in a register across a barrier.
#define __restrict__

#if defined(THREAD_SANITIZER) || defined(ADDRESS_SANITIZER)
#define __shared__ static PER_MULTIPROCESSOR
#else
// In a section of its own, the scheduler can find it and fill it with garbage.
#define __shared__ static __attribute__((section("static_shared")))
#endif

#define DYNAMIC_SHARED(type, name) type* const name = static_cast<type*>(emulation::dynamic_shared)

namespace emulation {

inline unsigned lane() { return threadIdx.x % WARP; }

template <class T>
T shuffle(unsigned mask, T value, unsigned source) {
  static_assert(std::is_arithmetic_v<T>);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, exchange(mask, bits) + source % WARP, sizeof value);
  return value;
}

}  // namespace emulation

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  return emulation::shuffle(mask, value, source);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = emulation::lane();
  return emulation::shuffle(mask, value, lane < distance ? lane : lane - distance);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return emulation::shuffle(mask, value, emulation::lane() ^ flipped);
}

inline void __syncwarp(unsigned mask = ~0u) { emulation::exchange(mask, 0); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const uint64_t* votes = emulation::exchange(mask, uint64_t(vote != 0) << emulation::lane());
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < emulation::WARP; ++lane) ballot |= votes[lane];
  return ballot;
}

// Relaxed, as in CUDA: an atomic orders no other access.
inline int atomicAdd(int* sum, int value) {
  return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}

inline unsigned atomicAdd(unsigned* sum, unsigned value) {
  emulation::note_atomic(sum);
  return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}

inline unsigned long long atomicAdd(unsigned long long* sum, unsigned long long value) {
  return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}

inline unsigned atomicInc(unsigned* counter, unsigned last) {
  unsigned old = __atomic_load_n(counter, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(counter, &old, old < last ? old + 1 : 0, false,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return old;
}

inline unsigned atomicOr(unsigned* bits, unsigned more) {
  return __atomic_fetch_or(bits, more, __ATOMIC_RELAXED);
}

// The thread sanitizer knows no fences, so all of them pass through one word that it does know.
inline void __threadfence() {
  static int passage;
  __atomic_fetch_add(&passage, 1, __ATOMIC_ACQ_REL);
}

template <std::unsigned_integral Word>
Word atomicMax(Word* largest, Word value) {
  Word old = __atomic_load_n(largest, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(largest, &old, old < value ? value : old, false,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return old;
}

using std::fabs, std::fmaf, std::fmax, std::fmin, std::frexp, std::isinf, std::isnan;

// Like fmin and fmax, CUDA's min and max pass over a NaN.
auto min(auto a, auto b) { return a < b || b != b ? +a : +b; }
auto max(auto a, auto b) { return a > b || b != b ? +a : +b; }

inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }

inline long long __double2ll_rz(double x) { return x == x ? (long long)x : LLONG_MIN; }

inline long long __double2ll_rn(double x) {
  return x >= 0x1p63 ? LLONG_MAX : x > -0x1p63 ? std::llrint(x) : LLONG_MIN;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}
