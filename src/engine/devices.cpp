#include "engine/devices.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/message.h"
#include "burnish/burnish.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "engine/text.h"

namespace burnish {
namespace {

constexpr std::array<std::string_view, 7> kPrecisionNames = {"fp32", "tf32", "fp16", "bf16", "int8", "fp8", "auto"};

DeviceInfo describe_device(Device device) {
  const auto backend = engine::open_backend(device);
  DeviceInfo info{device, backend->name()};
  for (const Precision precision :
       {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16, Precision::int8, Precision::fp8})
    if (engine::computes_in(*backend, precision)) info.precisions.push_back(precision);
  return info;
}

}  // namespace

std::string_view version() { return BURNISH_VERSION; }

std::string_view to_string(Precision precision) { return kPrecisionNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view text) {
  const auto found = std::ranges::find(kPrecisionNames, text);
  if (found == kPrecisionNames.end()) fail("unknown precision '{}'; expected {}", text, engine::join(kPrecisionNames));
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

std::optional<Device> parse_device(std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text == "cpu") return Device::cpu();
  if (text == "cuda") return Device::cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int index = 0;
    const auto [end, error] = std::from_chars(text.begin() + kPrefix.size(), text.end(), index);
    if (error == std::errc{} && end == text.end() && index >= 0) return Device::cuda(index);
  }
  fail("unknown device '{}'; expected auto, cpu, cuda or cuda:N", text);
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> result;
  for (int i = 0, count = cuda::device_count(); i < count; ++i) result.push_back(describe_device(Device::cuda(i)));
  result.push_back(describe_device(Device::cpu()));
  return result;
}

namespace engine {

std::unique_ptr<plan::Backend> open_backend(std::optional<Device> device) {
  if (!device) device = cuda::device_count() > 0 ? Device::cuda() : Device::cpu();
  return device->is_cuda() ? cuda::make_backend(device->index) : cpu::make_backend();
}

bool computes_in(const plan::Backend& backend, Precision precision) {
  return precision == Precision::tf32 ? backend.has_tf32() : backend.computes_in(storage_type(precision));
}

DType storage_type(Precision precision) {
  if (precision == Precision::int8) return DType::i8;
  if (precision == Precision::fp8) return DType::f8e4m3;
  if (precision == Precision::fp16) return DType::f16;
  return precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

}  // namespace engine
}  // namespace burnish
