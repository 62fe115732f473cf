#include "crenel/kernels/cpu/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "crenel/core/error.h"

namespace crenel {
namespace {

std::atomic<int64_t>& thread_count() {
  static std::atomic<int64_t> count = [] {
    // OpenMP's pool does not survive a fork: a child that inherited it would hang.
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
    return std::min<int64_t>(omp_get_max_threads(), kMaxThreads);
  }();
  return count;
}

int64_t usable_threads(int64_t wanted) {
  return wanted <= 1 || omp_in_parallel() != 0 ? 1 : std::min(wanted, get_num_threads());
}

/// Calls `body(member, members)` on up to `wanted` threads.
void run_team(int64_t wanted, FunctionRef<void(int64_t, int64_t)> body) {
  const char* op = OpScope::current();
  std::exception_ptr failure;
  // The whole pool always starts: libgomp ends and recreates threads when a team's size changes.
#pragma omp parallel num_threads(get_num_threads())
  {
    const OpScope scope(op);
    const int64_t members = std::min<int64_t>(wanted, omp_get_num_threads());
    try {
      if (omp_get_thread_num() < members) body(omp_get_thread_num(), members);
    } catch (...) {
#pragma omp critical(crenel_failure)
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

int64_t get_num_threads() { return thread_count().load(std::memory_order_relaxed); }

void set_num_threads(int64_t count) {
  const OpScope op("set_num_threads");
  CRENEL_CHECK(count >= 1 && count <= kMaxThreads, RuntimeError, "expected 1 to ", kMaxThreads,
               " threads, not ", count, ".");
  thread_count().store(count, std::memory_order_relaxed);
}

void cpu::parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  if (count <= grain) return body(0, count);
  const int64_t grains = (count + grain - 1) / grain;
  const int64_t threads = usable_threads(grains);
  if (threads == 1) return body(0, count);
  run_team(threads, [&](int64_t member, int64_t members) {
    body(grains * member / members * grain,
         std::min(count, grains * (member + 1) / members * grain));
  });
}

void cpu::parallel_tasks(int64_t count, int64_t workers, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t threads = usable_threads(std::min(count, workers));
  if (threads == 1) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  std::atomic<int64_t> next{0};
  run_team(threads, [&](int64_t member, int64_t /*members*/) {
    for (int64_t task = next++; task < count; task = next++) body(task, member);
  });
}

}  // namespace crenel
