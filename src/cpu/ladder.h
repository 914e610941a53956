#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "cpu/primitive.h"

namespace burnish::cpu {

/// An inner product for any number of rows. Generating a primitive's code takes a fraction of a millisecond, which a
/// whole network cannot afford at each new shape. So a ladder holds primitives for a few numbers of rows, all on one
/// packing of the weights, and cuts every other number into those.
class Ladder {
 public:
  /// For `problem` with any number of rows, on the caller's number of threads. It is shared with equal problems for as
  /// long as any holds it. Null if oneDNN has no quick way. `problem` has no limit on scratch memory.
  static std::shared_ptr<const Ladder> find(const Product& problem);

  /// All but the kernel, with enough scratch memory for any number of rows.
  const Primitive& description() const { return description_; }
  /// The most rows that one primitive takes.
  int64_t top() const { return rungs_.front().rows; }

  /// Does `count` rows from `first`, on a product's addresses. With `gathered`, that holds those rows of the source.
  /// Safe from any thread.
  void run(void* const* addresses, int64_t first, int64_t count, void* gathered = nullptr) const;

 private:
  struct Rung {
    int64_t rows;
    Kernel kernel;
  };

  /// What one thread at a time runs the rungs with. Making it is slow, so all steps and plans borrow from one pool.
  struct Handles {
    std::vector<Kernel> kernels;
    std::vector<void*> addresses;
  };

  static std::shared_ptr<const Ladder> make(const Product& problem);

  Primitive description_;
  /// From the most rows to one.
  std::vector<Rung> rungs_;
  /// For each address, the bytes from one row to the next.
  std::vector<int64_t> pitches_;
  mutable std::mutex mutex_;
  mutable std::list<Handles> idle_;
};

}  // namespace burnish::cpu
