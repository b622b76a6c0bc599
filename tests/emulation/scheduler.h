// What a kernel needs from the scheduler.
#pragma once

#include <cstdint>
#include <span>

// The thread sanitizer has to see two blocks at once, so each OS thread plays a multiprocessor.
#ifdef THREAD_SANITIZER
#define PER_MULTIPROCESSOR thread_local
#else
#define PER_MULTIPROCESSOR
#endif

struct uint3 {
  unsigned x, y, z;
};

extern uint3 gridDim, blockDim;
extern constinit PER_MULTIPROCESSOR uint3 blockIdx, threadIdx;

void __syncthreads();

namespace emulation {

constexpr unsigned WARP = 32;

extern constinit PER_MULTIPROCESSOR void* dynamic_shared;

// Waits for the rest of the warp, and returns what each lane offered.
const uint64_t* exchange(unsigned mask, uint64_t offer);

// Counts an atomic if it is in dynamic shared memory, and whether it met another lane in a bank.
void note_atomic(const void* address);

struct Kernel {
  const char* signature;
  unsigned max_threads;
  void (*call)(void** arguments);
  std::span<char> static_shared;
};

}  // namespace emulation
