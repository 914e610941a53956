#include "cuda/scratch.h"

#include <algorithm>

namespace burnish::cuda {

Scratch::Scratch(const Gpu& gpu, size_t bytes, bool has_flag)
    : bytes(bytes),
      memory(gpu.allocate(bytes)),
      fault(std::reinterpret_pointer_cast<int>(has_flag ? gpu.allocate_pinned(sizeof(int)) : nullptr)) {}

// A stream's handle may stand for a different stream in each thread, so the wait is never skipped.
ScratchTurn::ScratchTurn(Scratch& scratch, CUstream stream) : scratch_(scratch), stream_(stream) {
  if (!scratch.released) return;
  std::unique_lock lock(scratch.mutex);
  check(driver().cuStreamWaitEvent(stream, scratch.released.get(), 0), "wait for an arena");
  lock.release();
}

ScratchTurn::~ScratchTurn() {
  if (!scratch_.released) return;
  driver().cuEventRecordWithFlags(scratch_.released.get(), stream_, 0);
  scratch_.mutex.unlock();
}

// Plans keep the scratch that they were recorded with. Growing by half each time bounds what those add up to.
void SharedScratch::grow(Slot& slot, size_t bytes) const {
  const size_t held = slot.scratch ? slot.scratch->bytes : 0;
  if (slot.scratch && bytes <= held) return;
  auto scratch = std::make_shared<Scratch>(gpu_, std::max({bytes, reserved_, held + held / 2}), true);
  scratch->released = make_event(CU_EVENT_DISABLE_TIMING);
  slot.scratch = std::move(scratch);
}

void SharedScratch::reserve(size_t bytes) {
  const std::lock_guard lock(mutex_);
  reserved_ = std::max(reserved_, bytes);
  grow(slots_.front(), bytes);
}

std::shared_ptr<Scratch> SharedScratch::for_stream(CUstream stream, size_t bytes) {
  const std::lock_guard lock(mutex_);
  auto slot = std::ranges::find_if(slots_, [&](const Slot& s) { return s.stream.value_or(stream) == stream; });
  if (slot == slots_.end()) slot = slots_.size() < kMostStreams ? slots_.emplace(slot) : slots_.begin();
  slot->stream = stream;
  grow(*slot, bytes);
  std::rotate(slot, slot + 1, slots_.end());
  return slots_.back().scratch;
}

}  // namespace burnish::cuda
