// Runs a grid on the CPU, with a fiber for each CUDA thread.
//
// A warp runs all the way to its next barrier before the next warp starts, the most lopsided
// schedule that a GPU may choose. This file is never instrumented: the sanitizers judge the kernel.
#include "scheduler.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#ifdef THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#else
#define __tsan_acquire(address)
#define __tsan_release(address)
#define __tsan_create_fiber(flags) nullptr
#define __tsan_get_current_fiber() nullptr
#define __tsan_switch_to_fiber(fiber, flags)
#endif

uint3 gridDim, blockDim;
constinit PER_MULTIPROCESSOR uint3 blockIdx, threadIdx;
constinit PER_MULTIPROCESSOR void* emulation::dynamic_shared;

using namespace emulation;

namespace {

constexpr unsigned MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10;
// The thread sanitizer goes blind beyond 255 threads, so fibers this far apart pass for one.
// It is a prime, which the distance between two threads that race is unlikely to be.
constexpr unsigned IDENTITIES = 113;
constexpr char GARBAGE = 0x7b;

enum class Stop { barrier, exchange, exit };

struct Fiber {
  void* registers[5];
  void* identity;  // For the thread sanitizer.
  Stop stop;
};

struct Multiprocessor {
  Fiber scheduler, fibers[MAX_THREADS];  // In running order.
  unsigned started, running;
  // Two sets, because the first lane makes its next offer before the last has read the previous.
  uint64_t offers[2][WARP];
  bool turn;
  std::vector<uint8_t> banks[WARP];  // Of each lane's shared atomics since the warp last met.
  char arrival, departure;  // The thread sanitizer orders memory through these two addresses.
};

struct {
  const Kernel* kernel;
  void** arguments;
  size_t shared_bytes;
  bool reverse, counts_banks;
  std::atomic<const char*> fault;
} job;

PER_MULTIPROCESSOR Multiprocessor* here;

// A warp's shared atomics, and the turns that they take because lanes meet in a bank.
std::atomic<uint64_t> atomic_instructions, atomic_turns;

// Each lane's i-th atomic counts as one instruction, which holds where lanes keep in step.
void count_bank_conflicts(Multiprocessor& sm) {
  size_t most = 0, turns = 0;
  for (const auto& own : sm.banks) most = std::max(most, own.size());
  if (!most) return;
  for (size_t i = 0; i < most; ++i) {
    uint8_t lanes[WARP] = {};
    for (const auto& own : sm.banks)
      if (i < own.size()) ++lanes[own[i]];
    turns += std::ranges::max(lanes);
  }
  atomic_instructions += most, atomic_turns += turns;
  for (auto& own : sm.banks) own.clear();
}

// swapcontext makes a system call for the signal mask. These builtins only move registers.
[[gnu::noipa]] void jump(Fiber& to) { __builtin_longjmp(to.registers, 1); }

[[gnu::noipa]] void hand_over(Fiber& from, Fiber& to) {
  __tsan_switch_to_fiber(to.identity, __tsan_switch_to_fiber_no_sync);
  if (!__builtin_setjmp(from.registers)) jump(to);
}

void resume(Multiprocessor& sm, Fiber& from, unsigned position) {
  sm.running = position;
  threadIdx.x = job.reverse ? blockDim.x - 1 - position : position;
  hand_over(from, sm.fibers[position]);
}

// Passes control to the next lane, or from the last one to the scheduler.
void pause(Multiprocessor& sm, Stop stop) {
  Fiber& self = sm.fibers[sm.running];
  self.stop = stop;
  if ((sm.running + 1) % WARP) resume(sm, self, sm.running + 1);
  else hand_over(self, sm.scheduler);
}

// Unlike an exchange, this orders memory.
void wait_for_block(Multiprocessor& sm, Stop stop) {
  __tsan_release(&sm.arrival);
  pause(sm, stop);
  __tsan_acquire(&sm.departure);
}

void serve() {
  Multiprocessor& sm = *here;
  hand_over(sm.fibers[sm.started], sm.scheduler);
  __tsan_acquire(&sm.departure);
  for (;;) {
    job.kernel->call(job.arguments);
    wait_for_block(sm, Stop::exit);
  }
}

// A fiber and its stack are made once, and serve every later block.
[[gnu::noipa]] void start_fiber(Multiprocessor& sm) {
  char* guard = (char*)mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(guard, GUARD_BYTES, PROT_NONE);
  ucontext_t context;
  getcontext(&context);
  context.uc_link = nullptr;
  context.uc_stack.ss_sp = guard + GUARD_BYTES;
  // Stacks that all began at one offset in a page would evict each other from the cache.
  context.uc_stack.ss_size = STACK_BYTES - sm.started % 64 * 320;
  makecontext(&context, serve, 0);
  void* identity = sm.fibers[sm.started % IDENTITIES].identity;
  sm.fibers[sm.started].identity = identity ? identity : __tsan_create_fiber(0);
  __tsan_switch_to_fiber(sm.fibers[sm.started].identity, 0);
  if (!__builtin_setjmp(sm.scheduler.registers)) setcontext(&context);
}

// Returns once the warp that starts at `first` is at a barrier or has left the kernel.
void run_warp(Multiprocessor& sm, unsigned first) {
  const std::span lanes(sm.fibers + first, WARP);
  do {
    sm.turn = !sm.turn;
    resume(sm, sm.scheduler, first);
    if (job.counts_banks) count_bank_conflicts(sm);
    if (std::ranges::count(lanes, lanes[0].stop, &Fiber::stop) != WARP)
      job.fault = "only part of a warp reached a barrier, shuffle or ballot";
  } while (lanes[0].stop == Stop::exchange && !job.fault);
}

void run_block(Multiprocessor& sm) {
  for (bool starting = true, waiting = true; waiting && !job.fault; starting = false) {
    waiting = false;
    __tsan_release(&sm.departure);
    for (unsigned first = 0; first < blockDim.x; first += WARP) {
      if (starting || sm.fibers[first].stop == Stop::barrier) run_warp(sm, first);
      waiting |= sm.fibers[first].stop == Stop::barrier;
    }
    __tsan_acquire(&sm.arrival);
  }
}

void run_blocks(Multiprocessor* sm, size_t first, size_t step) {
  here = sm;
  sm->scheduler.identity = __tsan_get_current_fiber();
  for (; sm->started < blockDim.x; ++sm->started) start_fiber(*sm);

  std::vector<char> shared(job.shared_bytes);
  dynamic_shared = shared.data();
  const size_t count = size_t(gridDim.x) * gridDim.y * gridDim.z;
  for (size_t i = first; i < count && !job.fault; i += step) {
    const size_t block = job.reverse ? count - 1 - i : i, row = block / gridDim.x;
    blockIdx = {unsigned(block % gridDim.x), unsigned(row % gridDim.y), unsigned(row / gridDim.y)};
    std::ranges::fill(shared, GARBAGE);
    std::ranges::fill(job.kernel->static_shared, GARBAGE);
    run_block(*sm);
  }
  if (job.fault) sm->started = 0;  // Its fibers are stranded inside the kernel.
}

}  // namespace

void __syncthreads() { wait_for_block(*here, Stop::barrier); }

const uint64_t* emulation::exchange(unsigned mask, uint64_t offer) {
  if (mask != ~0u) job.fault = "only shuffles and ballots of a full warp are emulated";
  uint64_t* offers = here->offers[here->turn];
  offers[threadIdx.x % WARP] = offer;
  pause(*here, Stop::exchange);
  return offers;
}

void emulation::note_atomic(const void* address) {
  const size_t offset = uintptr_t(address) - uintptr_t(dynamic_shared);
  if (job.counts_banks && offset < job.shared_bytes)
    here->banks[threadIdx.x % WARP].push_back(offset / 4 % WARP);
}

// Turns the counting on or off, and hands over the two counts so far.
extern "C" void count_shared_atomics(bool from_now_on, uint64_t* counts) {
  job.counts_banks = from_now_on;
  counts[0] = atomic_instructions.exchange(0), counts[1] = atomic_turns.exchange(0);
}

// Returns what went wrong, or null.
extern "C" const char* launch(const Kernel* kernel, const unsigned* grid, unsigned threads,
                              void** arguments, unsigned shared_bytes, bool reverse) {
  static Multiprocessor multiprocessors[2];
  gridDim = {grid[0], grid[1], grid[2]};
  blockDim = {threads, 1, 1};
  job.kernel = kernel;
  job.arguments = arguments;
  job.shared_bytes = shared_bytes;
  job.reverse = reverse;
  job.fault = nullptr;
#ifdef THREAD_SANITIZER
  std::thread even(run_blocks, multiprocessors, 0, 2), odd(run_blocks, multiprocessors + 1, 1, 2);
  even.join();
  odd.join();
#else
  run_blocks(multiprocessors, 0, 1);
#endif
  return job.fault;
}
