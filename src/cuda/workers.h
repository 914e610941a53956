#pragma once

#include <functional>
#include <mutex>
#include <string_view>

#include "burnish/log.h"

namespace burnish::cuda {

/// Calls `work` for each index below `count`, on every core, and reports progress from the calling thread. The first
/// exception, from either, stops the rest and is thrown on.
void work_in_parallel(size_t count, const std::function<void(size_t)>& work, const ProgressCallback& progress = {},
                      std::string_view stage = {});

/// The same for work of a few milliseconds in all, which cannot wait for threads to start. It borrows some of OpenMP's.
void share_briefly(size_t count, const std::function<void(size_t)>& work);

/// `map[key]`, made outside the lock if it is missing.
template <class Map, class Make>
const auto& remembered(std::mutex& mutex, Map& map, const typename Map::key_type& key, const Make& make) {
  std::unique_lock lock(mutex);
  if (const auto found = map.find(key); found != map.end()) return found->second;
  lock.unlock();
  auto value = make();
  lock.lock();
  return map.emplace(key, std::move(value)).first->second;
}

}  // namespace burnish::cuda
