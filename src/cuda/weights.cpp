#include "cuda/weights.h"

#include <fmt/core.h>

#include "burnish/interrupt.h"

namespace burnish::cuda {

WeightStore::Placement WeightStore::place(const Gpu& gpu, std::span<const Launch* const> launches) {
  const auto key_of = [](const Memory& memory) {
    return std::pair<const void*, std::string>(memory.source.data(),
                                               fmt::format("{} {}", memory.packing, memory.bytes));
  };
  const std::lock_guard lock(mutex_);
  Placement placement;
  // What is missing goes in one allocation, which is quicker to make and needs fewer address translations.
  std::map<std::pair<const void*, std::string>, std::pair<const Memory*, size_t>> missing;
  size_t bytes = 0;
  for (const Launch* launch : launches)
    for (const Argument& argument : launch->arguments) {
      const Memory& memory = *argument.memory;
      if (memory.kind != Memory::Kind::constant) continue;
      const auto key = key_of(memory);
      DeviceMemory& place = placement[&memory];
      if (const auto found = entries_.find(key); found != entries_.end()) place = found->second.memory.lock();
      if (!place && missing.try_emplace(key, &memory, bytes).second) bytes += padded_bytes(memory.bytes);
    }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.memory.expired(); });
  if (missing.empty()) return placement;

  const RelaxedCapture relaxed;
  auto* const stream = gpu.weights_stream();
  // A new shape may bring a few constants of its own, and should not wait for the driver to map memory.
  constexpr size_t kSmallBytes = 64 << 10;
  const DeviceMemory block = bytes <= kSmallBytes ? gpu.allocate_on(stream, bytes) : gpu.allocate(bytes);
  for (const auto& [key, item] : missing) {
    const auto& [memory, offset] = item;
    check_interrupt();
    // A copy from ordinary host memory has read all of it by the time the call returns.
    enqueue_copy(block.get() + offset, memory->pack().data(), memory->bytes, stream);
  }
  synchronize(stream);
  for (const auto& [key, item] : missing)
    entries_[key] = {item.first->source, DeviceMemory(block, block.get() + item.second)};
  for (auto& [memory, place] : placement)
    if (!place) place = entries_.at(key_of(*memory)).memory.lock();
  return placement;
}

}  // namespace burnish::cuda
