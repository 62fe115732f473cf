#include <vector>

#include "crenel/kernels/cpu/kernels.h"
#include "crenel/kernels/cpu/parallel.h"

namespace crenel::cpu {

void matmul_list(std::span<const MatrixProduct> products) {
  // In multiply-adds. A product this large keeps every thread busy by itself; the others get a
  // thread each, unless together they would not repay waking one.
  constexpr double kLarge = 1 << 22;
  constexpr double kWorthThreads = 1 << 17;
  std::vector<const MatrixProduct*> small;
  double small_work = 0;
  for (const MatrixProduct& product : products) {
    const double work =
        static_cast<double>(product.out.numel()) * static_cast<double>(product.a.size(1));
    if (work >= kLarge) {
      matmul(product.a, product.b, {}, product.out);
    } else {
      small.push_back(&product);
      small_work += work;
    }
  }
  parallel_tasks(std::ssize(small), small_work < kWorthThreads ? 1 : get_num_threads(),
                 [&](int64_t task, int64_t /*worker*/) {
                   matmul(small[task]->a, small[task]->b, {}, small[task]->out);
                 });
}

}  // namespace crenel::cpu
