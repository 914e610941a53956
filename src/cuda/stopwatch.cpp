#include "cuda/stopwatch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <thread>

#include "burnish/interrupt.h"
#include "cuda/sequence.h"
#include "plan/cache.h"

namespace burnish::cuda {

Stopwatch::Stopwatch(const Gpu& gpu, KernelSet& kernels, bool chains) : gpu_(gpu), kernels_(kernels), chains_(chains) {
  if (const std::filesystem::path root = plan::cache_root(); !root.empty())
    lock_ = open((root / "gpu.lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  try {
    while (lock_ >= 0 && flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      check_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  } catch (...) {
    close(lock_);
    throw;
  }
}

Stopwatch::~Stopwatch() {
  if (lock_ < 0) return;
  flock(lock_, LOCK_UN);  // closing would leave it held by any child that was forked meanwhile
  close(lock_);
}

void Stopwatch::reserve(size_t bytes) {
  if (bytes <= capacity_) return;
  // Zeros would run faster than real data. These are small whether they are read as f16 or as f32.
  static const std::vector<uint32_t> noise = [] {
    std::vector<uint32_t> words(1 << 18);
    std::ranges::generate(words, [random = std::mt19937()]() mutable { return (random() & 0x87ff87ff) | 0x28002800; });
    return words;
  }();
  const size_t seed_bytes = noise.size() * sizeof(uint32_t);
  memory_.reset();
  capacity_ = 0;
  bytes = round_up(bytes, 64 * seed_bytes);
  memory_ = gpu_.allocate(bytes);
  enqueue_copy(memory_.get(), noise.data(), seed_bytes, stream_.get());
  for (size_t filled = seed_bytes; filled < bytes; filled *= 2)
    enqueue_copy(memory_.get() + filled, memory_.get(), std::min(filled, bytes - filled), stream_.get());
  capacity_ = bytes;
}

double Stopwatch::time(std::span<const Launch* const> launches, int passes, int runs) {
  check_interrupt();
  // Weights come first and what is written comes last, so that results seldom overwrite what is later read as data.
  std::unordered_map<const Memory*, size_t> offsets;
  size_t weight_bytes = 0, callers_bytes = 0;
  for (const Launch* launch : launches)
    for (const Argument& argument : launch->arguments) {
      const Memory& memory = *argument.memory;
      size_t& end = memory.kind == Memory::Kind::constant ? weight_bytes : callers_bytes;
      if (memory.kind != Memory::Kind::arena && offsets.emplace(&memory, end).second) end += padded_bytes(memory.bytes);
    }
  const Arena arena(launches, true);
  reserve(passes * weight_bytes + callers_bytes + arena.bytes + kMemoryAlignment);
  char* const arena_start = memory_.get() + capacity_ - padded_bytes(arena.bytes);

  std::vector<Loaded> chain;
  for (int pass = 0; pass < passes; ++pass)
    for (const Launch* launch : launches)
      if (!launch->is_foreign) chain.push_back({launch, kernels_.function(*launch)});
  const auto resolve = [&](const Memory& memory, size_t index) {
    if (memory.kind == Memory::Kind::arena) return arena_start + arena.offsets.at(&memory);
    const bool is_weight = memory.kind == Memory::Kind::constant;
    return (is_weight ? memory_.get() + index / launches.size() * weight_bytes : arena_start - callers_bytes) +
           offsets.at(&memory);
  };
  // Kernels trust the indices that Burnish itself worked out, so those cannot be noise.
  for (const auto& [memory, offset] : offsets)
    if (memory->kind == Memory::Kind::constant && memory->source.dtype() == DType::i32)
      for (int pass = 0; pass < passes; ++pass)
        enqueue_copy(memory_.get() + pass * weight_bytes + offset, memory->pack().data(), memory->bytes, stream_.get());
  Sequence sequence(gpu_, chain, resolve, chains_);
  sequence.record();

  while (events_.size() <= runs) events_.push_back(make_event());
  for (int run = 0; run <= runs; ++run) {  // the first is a warm-up
    sequence.replay(stream_.get());
    check(driver().cuEventRecordWithFlags(events_[run].get(), stream_.get(), 0), "record an event");
  }
  synchronize(stream_.get());
  std::vector<double> times(runs);
  for (int run = 0; run < runs; ++run) times[run] = microseconds_between(events_[run], events_[run + 1]);
  std::ranges::sort(times);
  return times[(runs - 1) / 2] / passes;
}

}  // namespace burnish::cuda
