#include "cuda/sequence.h"

#include <cstring>

#include "cuda/kernel_builder.h"

namespace burnish::cuda {

Arena::Arena(std::span<const Launch* const> launches, bool hurry) {
  std::vector<plan::LiveRange> ranges;
  for (int index = 0; index < launches.size(); ++index)
    for (const Argument& argument : launches[index]->arguments) {
      if (argument.memory->kind != Memory::Kind::arena) continue;
      const auto [place, is_new] = offsets.emplace(argument.memory.get(), ranges.size());
      if (is_new) ranges.push_back({static_cast<size_t>(round_up(argument.memory->bytes, kVectorBytes)), index, index});
      ranges[place->second].last = index;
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
void Sequence::add_prefetches() {
  constexpr size_t kDistance = 3;
  constexpr int64_t kLeastShare = 4 << 10, kMostShare = 64 << 10;
  for (size_t index = 0; index + kDistance < bound_.size(); ++index) {
    Bound& asker = bound_[index];
    const Bound& user = bound_[index + kDistance];
    if (!asker.loaded.function) continue;
    Errands prefetch;
    const int64_t blocks = std::min<int64_t>(element_count(asker.loaded.launch->grid), gpu_->spec().sm_count);
    for (size_t i = 0; i < user.addresses.size(); ++i) {
      const Argument& argument = user.loaded.launch->arguments[i];
      const int64_t bytes =
          std::min<int64_t>(argument.memory->bytes, blocks * kMostShare) / kVectorBytes * kVectorBytes;
      if (argument.memory->kind != Memory::Kind::constant || argument.byte_offset != 0 || bytes <= prefetch.bytes)
        continue;
      prefetch = {user.addresses[i], static_cast<uint32_t>(bytes),
                  static_cast<uint32_t>(round_up(ceil_div(bytes, blocks), kLeastShare))};
    }
    std::memcpy(asker.parameters.data(), &prefetch, sizeof prefetch);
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
