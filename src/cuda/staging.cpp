#include "cuda/staging.h"

#include <cstring>
#include <numeric>

#include "base/message.h"
#include "cuda/kernel_builder.h"
#include "cuda/relay.h"

namespace burnish::cuda {
namespace {

/// A tensor has no more axes longer than 1 than its element count has bits.
constexpr int kMostAxes = 40;

}  // namespace

Launch restride_launch(const Target& target) {
  KernelBuilder kernel(target, "restride");
  kernel.integers("job", 4 + 2 * kMostAxes);
  return kernel.finish_flat(1);
}

Pieces::Pieces(const Tensor& tensor) : bytes(static_cast<int64_t>(size_of(tensor.dtype()))) {
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    const int64_t size = tensor.shape()[axis], stride = tensor.strides()[axis];
    if (size == 1) continue;
    if (!axes.empty() && stride == axes.back().first * axes.back().second)
      axes.back().first *= size;
    else
      axes.emplace_back(size, stride);
  }
  if (axes.empty() || axes[0].second != 1) return;
  // As many elements may go together as divide the address, the row and every stride.
  int64_t group = std::gcd(std::gcd(reinterpret_cast<int64_t>(tensor.data()) / bytes, 8 / bytes), axes[0].first);
  for (const auto& [size, stride] : std::span(axes).subspan(1)) group = std::gcd(group, stride);
  bytes *= group;
  axes[0].first /= group;
  for (auto& [size, stride] : std::span(axes).subspan(1)) stride /= group;
}

char* KeptMemory::get(const Gpu& gpu, CUstream stream, size_t index, size_t bytes) {
  unsigned long long id = 0;  // unlike a handle, it is never used for a second stream
  check(driver().cuStreamGetId(stream, &id), "use the stream");
  if (stream_id_.value_or(id) != id) return nullptr;
  stream_id_ = id;
  blocks_.resize(std::max(blocks_.size(), index + 1));
  if (blocks_[index].second < bytes) blocks_[index] = {gpu.allocate(bytes), bytes};
  return blocks_[index].first.get();
}

char* Staging::allocate_for(const Tensor& tensor) {
  uses_host_ |= !tensor.device().is_cuda();
  return memory_.emplace_back(gpu_.allocate_on(stream_, tensor.bytes())).get();
}

char* Staging::stage_input(const Tensor& tensor) {
  if (tensor.count() == 0) return allocate_for(tensor);
  const Pieces pieces(tensor);
  const bool on_device = tensor.device().is_cuda();
  char* staged = nullptr;
  if (kept_ && on_device && pieces.is_pitched()) staged = kept_->get(gpu_, stream_, kept_count_++, tensor.bytes());
  if (!staged) staged = allocate_for(tensor);
  on_device ? copy_on_device(tensor, pieces, staged) : copy_from_host(tensor, pieces, staged);
  return staged;
}

void Staging::copy_from_host(const Tensor& tensor, const Pieces& pieces, char* staged) {
  const auto& axes = pieces.axes;
  if (!pieces.is_pitched() || axes.size() > 2 || axes[1].second < axes[0].first ||
      axes[1].second * pieces.bytes > INT32_MAX)
    return upload(gpu_, staged, tensor.contiguous().data<char>(), tensor.bytes(), stream_);
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = tensor.data();
  copy.srcPitch = axes[1].second * pieces.bytes;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstDevice = reinterpret_cast<CUdeviceptr>(staged);
  copy.dstPitch = copy.WidthInBytes = axes[0].first * pieces.bytes;
  copy.Height = axes[1].first;
  check(driver().cuMemcpy2DAsync(&copy, stream_), "copy a tensor");
}

void Staging::copy_on_device(const Tensor& tensor, const Pieces& pieces, char* staged) {
  if (pieces.axes.size() > kMostAxes) fail("an input is too large to copy");
  const auto count = static_cast<int64_t>(tensor.bytes()) / pieces.bytes;
  Sizes job{reinterpret_cast<int64_t>(tensor.data()), reinterpret_cast<int64_t>(staged), count, pieces.bytes};
  for (const auto& [size, stride] : pieces.axes) job.insert(job.end(), {size, stride});
  Launch launch{.parameters = restride_.launch->parameters, .threads = restride_.launch->threads};
  launch.grid[0] = ceil_div(count, launch.threads);
  std::memcpy(&launch.parameters[sizeof(Errands)], job.data(), job.size() * sizeof(int64_t));
  launch_kernel({&launch, restride_.function}, launch.parameters.data(), stream_);
}

char* Staging::stage_output(const Tensor& tensor) {
  return outputs_.emplace_back(&tensor, allocate_for(tensor)).second;
}

bool Staging::finish() {
  for (const auto& [tensor, staged] : outputs_) {
    if (tensor->device().is_cuda())
      enqueue_copy(tensor->data(), staged, tensor->bytes(), stream_);
    else
      download(gpu_, tensor->data<char>(), staged, tensor->bytes(), stream_);
  }
  return uses_host_;
}

}  // namespace burnish::cuda
