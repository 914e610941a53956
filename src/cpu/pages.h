#pragma once

#include <list>
#include <mutex>

#include "burnish/tensor.h"

namespace burnish::cpu {

constexpr size_t kCacheLine = 64;

/// Uninitialised bytes, in huge pages as far as they fill them and the system allows. Those are quicker both to touch
/// for the first time and to read through.
Tensor allocate_pages(size_t bytes);
/// The same with its page faults taken now, on all threads and interruptibly. They are most of the time that it takes
/// to fill fresh memory.
Tensor allocate_touched_pages(size_t bytes);

/// Arenas for all the plans of an engine. It holds as many as have been in use at once, so a new shape seldom has fresh
/// pages to touch, and old shapes hold no memory. Safe from any thread.
class ArenaPool {
 public:
  /// Has the next call find an arena of `bytes`, with its pages touched.
  void reserve(size_t bytes);
  /// A list of one, so that giving it back allocates nothing.
  std::list<Tensor> take(size_t bytes);
  void give_back(std::list<Tensor>& taken);

 private:
  std::mutex mutex_;
  std::list<Tensor> idle_;
};

}  // namespace burnish::cpu
