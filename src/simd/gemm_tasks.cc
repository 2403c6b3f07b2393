// Cuts matrix products into tasks for the threads.

#include <algorithm>
#include <cstdint>

#include "simd/gemm.h"
#include "simd/gemm_kernels.h"

namespace runnel::simd {
namespace {

// Roughly; a single row is bound by reading the weights.
double CyclesOf(const Product& p) {
  const auto vectors = static_cast<double>(DivideUp(p.columns, kMaxLanes));
  return static_cast<double>(p.rows + 2) * vectors * static_cast<double>(p.depth + 8);
}

// How a product is cut into tasks. Neighbouring tasks go to one thread.
class Grid {
 public:
  Grid(const Product& p, int64_t products, int threads) : unit_(PanelWidth()) {
    const TileSet& tiles = Tiles();
    // Several tasks a thread even out cores that run at different speeds, as long as each repays its start.
    constexpr double kTaskCycles = 40000;
    const double cycles = CyclesOf(p) * static_cast<double>(products);
    // A small product does not repay calling on many threads.
    constexpr double kThreadCycles = 6000;
    threads = static_cast<int>(std::clamp<double>(cycles / kThreadCycles, 1, threads));
    const auto each = static_cast<int64_t>(std::clamp(cycles / kTaskCycles / threads, 1.0, 8.0));
    const int64_t wanted = DivideUp(each * threads, products);
    const int64_t least = DivideUp(threads, products);
    const auto whole_rounds = [&](int64_t tasks) { return std::max(least, tasks / least * least); };
    const int64_t panels = DivideUp(p.columns, unit_);
    if (panels > 1 && panels < least && p.rows < 24 * least) {
      CutFinely(p, least);
      return;
    }
    if (p.rows <= kMaxWideRows) {
      // Weights are all the traffic. Each thread keeps its columns from call to call, and them in its cache.
      if (const int wide = tiles.wide_panels[p.rows]; wide > 0 && DivideUp(panels, wide) >= std::min(least, panels))
        unit_ *= wide;
      column_parts_ = std::min(DivideUp(p.columns, unit_), p.depth * p.columns > L2Floats() * threads ? wanted : least);
      return;
    }
    // Threads keep to their own rows wherever they can, since the steps before and after do too, and a line that two
    // cores have read is slow to write again. Weights are only ever read, so sharing them costs little.
    const int64_t enough_rows = p.b.is_packed ? 24 : 96;
    if (p.rows >= p.columns || panels < least || p.rows >= enough_rows * least) {
      // Each part of the rows reads all of b, from further away if it is large, and packs it too if need be.
      const bool at_hand = p.b.is_packed ? p.depth * p.columns <= L2Floats() / 2 : p.b.row_stride <= unit_;
      row_parts_ = std::min(p.rows, whole_rounds(std::min(wanted, p.rows / (at_hand ? 24 : 96))));
      column_parts_ = std::clamp<int64_t>(wanted / row_parts_, 1, panels);
      rows_first_ = true;
      return;
    }
    // Each task reads all of a.
    column_parts_ = std::min(panels, p.rows * p.depth <= L2Floats() / 2 ? wanted : least);
    if (panels % least != 0 && panels < 8 * least) {
      column_parts_ = panels;
      row_parts_ = std::min(least, DivideUp(p.rows, 12));
    } else {
      while (panels % column_parts_ != 0 && column_parts_ > least) --column_parts_;
      column_parts_ = whole_rounds(column_parts_);
    }
  }

  int64_t tasks() const { return row_parts_ * column_parts_; }

  void Run(const Product& p, int64_t task) const {
    const Range units =
        ShareOf(DivideUp(p.columns, unit_), column_parts_, rows_first_ ? task % column_parts_ : task / row_parts_);
    MultiplyPart(p, ShareOf(p.rows, row_parts_, rows_first_ ? task / column_parts_ : task % row_parts_),
                 {units.begin * unit_, std::min(units.end * unit_, p.columns)});
  }

 private:
  // With more threads than panels and few rows for each, a task gets one panel, or a part of one if its rows would
  // otherwise be too few to repay reading the weights.
  void CutFinely(const Product& p, int64_t tasks) {
    const auto enough = [&] { return DivideUp(p.columns, unit_) * DivideUp(p.rows, 12) >= tasks; };
    while (!enough() && unit_ % (2 * VectorWidth()) == 0) unit_ /= 2;
    column_parts_ = DivideUp(p.columns, unit_);
    row_parts_ = std::min(DivideUp(tasks, column_parts_), DivideUp(p.rows, 4));
  }

  int64_t unit_;
  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  bool rows_first_ = false;  // Whether neighbouring tasks share rows, or else columns.
};

}  // namespace

void Multiply(const Product& product, ThreadPool& pool) {
  if (!pool.WorthSplitting(CyclesOf(product)) || product.rows == 0) return Multiply(product);
  const Grid grid(product, 1, pool.threads());
  pool.Run(grid.tasks(), [&](int64_t task, int /*worker*/) { grid.Run(product, task); });
}

void MultiplyEach(int64_t count, FunctionRef<Product(int64_t)> product, ThreadPool& pool, bool interleaved) {
  if (count == 0) return;
  const Product first = product(0);
  if (count == 1) return Multiply(first, pool);
  if (first.rows == 0 || first.columns == 0 || (!interleaved && count >= 8 * pool.threads()) ||
      !pool.WorthSplitting(CyclesOf(first) * static_cast<double>(count))) {
    pool.For(count, static_cast<int64_t>(CyclesOf(first)) + 200, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) Multiply(product(i));
    });
    return;
  }
  const Grid grid(first, interleaved ? 1 : count, pool.threads());
  pool.Run(grid.tasks() * count, [&](int64_t task, int /*worker*/) {
    if (interleaved) return grid.Run(product(task % count), task / count);
    grid.Run(product(task / grid.tasks()), task % grid.tasks());
  });
}

}  // namespace runnel::simd
