#include "cuda/sequence.h"

#include <cstring>

#include "cuda/kernel_builder.h"

namespace burnish::cuda {

Arena::Arena(std::span<const Launch* const> launches, bool hurry) {
  std::unordered_map<const Memory*, int> last_use;
  for (int index = 0; index < launches.size(); ++index)
    for (const Argument& argument : launches[index]->arguments)
      if (argument.memory->kind == Memory::Kind::arena) last_use[argument.memory.get()] = index;

  // Until they are packed, offsets are indices into this.
  std::vector<plan::LiveRange> ranges;
  for (int index = 0; index < launches.size(); ++index) {
    // Writing over an input that is done with keeps one tensor in the cache where there would be two.
    for (const auto& [from, to] : launches[index]->in_place) {
      if (!offsets.contains(from) || last_use.at(from) != index || !last_use.contains(to) || offsets.contains(to) ||
          from->bytes != to->bytes)
        continue;
      const size_t range = offsets.at(from);
      offsets.emplace(to, range);
      ranges[range].last = last_use.at(to);
    }
    for (const Argument& argument : launches[index]->arguments)
      if (const Memory* memory = argument.memory.get();
          last_use.contains(memory) && offsets.emplace(memory, ranges.size()).second)
        ranges.push_back({static_cast<size_t>(round_up(memory->bytes, kVectorBytes)), index, last_use.at(memory)});
  }
  const plan::ArenaLayout layout = plan::pack_arena(ranges, kMemoryAlignment, hurry);
  for (auto& [memory, offset] : offsets) offset = layout.offsets[offset];
  bytes = layout.bytes;
  live_bytes = layout.live_bytes;
}

Sequence::Sequence(const Gpu& gpu, std::span<const Loaded> launches, const Resolver& resolve, bool chains)
    : gpu_(&gpu), chains_(chains) {
  for (const Loaded& loaded : launches) {
    const std::vector<Argument>& arguments = loaded.launch->arguments;
    const size_t index = bound_.size();
    waits_ |= loaded.launch->waits;
    bound_.push_back({loaded, std::vector<void*>(arguments.size()), loaded.launch->parameters});
    for (size_t i = 0; i < arguments.size(); ++i) redirect(index, i, resolve(*arguments[i].memory, index));
  }
  if (chains) add_prefetches();
  choose_directions();
}

bool Sequence::redirect(size_t index, size_t argument, char* memory) {
  Bound& bound = bound_[index];
  const Argument& place = bound.loaded.launch->arguments[argument];
  void* address = memory + place.byte_offset;
  if (address == bound.addresses[argument]) return false;
  bound.addresses[argument] = address;
  if (place.map)
    gpu_->encode(*place.map, address, &bound.parameters[place.slot]);
  else if (bound.loaded.function)
    std::memcpy(&bound.parameters[place.slot], static_cast<void*>(&address), sizeof address);
  return true;
}

// A kernel starts about when the one two places before it ends, so its weights must be on their way before that.
// Weights that one kernel cannot ask for all of are left to the next, for as long as they fit in the cache.
void Sequence::add_prefetches() {
  constexpr size_t kDistance = 3;
  constexpr int64_t kLeastShare = 4 << 10, kMostShare = 64 << 10;
  size_t user = 0;
  const char* next = nullptr;
  int64_t left = 0;
  for (size_t index = 0; index < size(); ++index) {
    Bound& asker = bound_[index];
    if (!asker.loaded.function) continue;
    if (left == 0 || user <= index) {
      user = index + kDistance, left = 0;
      if (user >= size()) return;
      for (size_t i = 0; i < bound_[user].addresses.size(); ++i) {
        const Argument& argument = bound_[user].loaded.launch->arguments[i];
        const int64_t bytes = std::min(argument.memory->bytes, gpu_->spec().l2_bytes / 2) / kVectorBytes * kVectorBytes;
        if (argument.memory->kind == Memory::Kind::constant && argument.byte_offset == 0 && bytes > left)
          next = static_cast<const char*>(bound_[user].addresses[i]), left = bytes;
      }
    }
    const int64_t blocks = std::min<int64_t>(element_count(asker.loaded.launch->grid), gpu_->spec().sm_count);
    const int64_t bytes = std::min(left, blocks * kMostShare);
    const Errands errands{next, static_cast<uint32_t>(bytes),
                          static_cast<uint32_t>(round_up(ceil_div(bytes, blocks), kLeastShare))};
    std::memcpy(asker.parameters.data(), &errands, sizeof errands);
    next += bytes, left -= bytes;
    if (blocks < gpu_->spec().sm_count / 2) left = 0;  // then the next kernel's weights matter more
  }
}

// Of a tensor that is too large for the cache, the part that was touched last is still there. So a kernel starts where
// the last one to touch its freshest such tensor ended.
void Sequence::choose_directions() {
  struct Touch {
    int64_t traffic;
    bool went_backwards;
  };
  const auto cache = static_cast<int64_t>(gpu_->spec().l2_bytes);
  std::unordered_map<const Memory*, Touch> touched;
  int64_t traffic = 0;
  for (Bound& bound : bound_) {
    std::set<const Memory*> memories;
    int64_t most_left = 0, goes_backwards = 0;
    for (const Argument& argument : bound.loaded.launch->arguments) {
      const Memory* memory = argument.memory.get();
      if (memory->kind != Memory::Kind::constant) memories.insert(memory);
      const auto found = touched.find(memory);
      if (found == touched.end() || memory->bytes < cache / 4) continue;
      const int64_t left = std::min<int64_t>(memory->bytes, cache - (traffic - found->second.traffic));
      if (left > most_left) most_left = left, goes_backwards = !found->second.went_backwards;
    }
    for (const Memory* memory : memories) traffic += memory->bytes;
    for (const Memory* memory : memories) touched[memory] = {traffic, goes_backwards && bound.loaded.function};
    if (bound.loaded.function)
      std::memcpy(&bound.parameters[offsetof(Errands, goes_backwards)], &goes_backwards, sizeof goes_backwards);
  }
}

void Sequence::enqueue_timed(CUstream stream, const Loaded& idle, uint64_t* times) {
  const auto stamp = [](std::vector<char>& parameters, void* time) {
    std::memcpy(&parameters[offsetof(Errands, end_time)], static_cast<void*>(&time), sizeof time);
  };
  const auto mark = [&](uint64_t* time) {
    std::vector<char> parameters = idle.launch->parameters;
    stamp(parameters, time);
    launch_kernel(idle, parameters.data(), stream);
  };
  mark(times);
  for (size_t index = 0; index < size(); ++index) {
    const bool is_ours = bound_[index].loaded.function != nullptr;
    if (is_ours) stamp(bound_[index].parameters, times + index + 1);
    enqueue(index, stream);
    if (!is_ours) mark(times + index + 1);
  }
}

void Sequence::enqueue(size_t index, CUstream stream) {
  Bound& bound = bound_[index];
  if (!bound.loaded.function) return bound.loaded.launch->call(bound.addresses, stream);
  launch_kernel(bound.loaded, bound.parameters.data(), stream,
                chains_ && !bound.loaded.launch->is_foreign && index > 0 && bound_[index - 1].loaded.function);
}

void Sequence::enqueue_all(CUstream stream) {
  for (size_t index = 0; index < size(); ++index) enqueue(index, stream);
}

void Sequence::record() {
  if (waits_) return;
  graph_ = capture([&](CUstream stream) {
    for (size_t index = 0; index < size(); ++index) {
      enqueue(index, stream);
      CUstreamCaptureStatus status{};
      const CUgraphNode* last = nullptr;
      size_t count = 0;
      check(driver().capture_info(stream, &status, nullptr, nullptr, &last, &count), "record a graph");
      if (bound_[index].loaded.function) bound_[index].node = *last;
    }
  });
  executable_ = instantiate(graph_);
}

void Sequence::update(size_t index) {
  if (waits_) return;
  Bound& bound = bound_[index];
  const Launch& launch = *bound.loaded.launch;
  void* parameters = bound.parameters.data();
  CUDA_KERNEL_NODE_PARAMS node{};
  node.func = bound.loaded.function.get();
  node.gridDimX = launch.grid[0], node.gridDimY = launch.grid[1], node.gridDimZ = launch.grid[2];
  node.blockDimX = launch.threads, node.blockDimY = node.blockDimZ = 1;
  node.sharedMemBytes = launch.shared_bytes;
  node.kernelParams = &parameters;
  check(driver().cuGraphExecKernelNodeSetParams(executable_.get(), bound.node, &node), "update a graph");
}

void Sequence::replay(CUstream stream) {
  if (waits_) return enqueue_all(stream), synchronize(stream);
  check(driver().cuGraphLaunch(executable_.get(), stream), "launch a graph");
}

void launch_kernel(const Loaded& loaded, void* parameters, CUstream stream, bool overlaps_previous) {
  const Launch& launch = *loaded.launch;
  CUlaunchAttribute attributes[2] = {};
  CUlaunchConfig config{};
  config.gridDimX = launch.grid[0], config.gridDimY = launch.grid[1], config.gridDimZ = launch.grid[2];
  config.blockDimX = launch.threads, config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = launch.shared_bytes;
  config.hStream = stream;
  config.attrs = attributes;
  if (overlaps_previous) {
    attributes[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[config.numAttrs++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (launch.cluster > 1) {
    attributes[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[config.numAttrs++].value.clusterDim = {static_cast<unsigned>(launch.cluster), 1, 1};
  }
  check(driver().cuLaunchKernelEx(&config, loaded.function.get(), &parameters, nullptr), "launch a kernel");
}

OwnedGraph capture(const std::function<void(CUstream)>& enqueue) {
  const OwnedStream stream = make_stream();
  check(driver().cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_RELAXED), "record a graph");
  CUgraph graph = nullptr;
  try {
    enqueue(stream.get());
  } catch (...) {
    if (driver().cuStreamEndCapture(stream.get(), &graph) == CUDA_SUCCESS) driver().cuGraphDestroy(graph);
    throw;
  }
  check(driver().cuStreamEndCapture(stream.get(), &graph), "record a graph");
  return OwnedGraph(graph);
}

OwnedGraphExec instantiate(const OwnedGraph& graph) {
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph.get(), 0), "prepare a graph");
  return OwnedGraphExec(executable);
}

}  // namespace burnish::cuda
