#include "compress/sample_set.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "base/files.h"
#include "base/message.h"
#include "burnish/interrupt.h"
#include "compress/batch_axis.h"
#include "passes/rewrite.h"

namespace burnish::compress {
namespace {

[[noreturn]] void fail_to_keep() {
  fail("cannot keep the samples in a temporary file: {}; set TMPDIR to a folder with room", std::strerror(errno));
}

std::shared_ptr<std::FILE> open_temporary_file() {
  std::error_code ignored;
  std::string path = std::filesystem::temp_directory_path(ignored) / "burnish-samples-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) fail_to_keep();
  unlink(path.c_str());
  return {fdopen(descriptor, "w+b"), std::fclose};
}

bool has_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return false;
  const Tensor floats = tensor.to(DType::f32);
  return std::any_of(floats.data<float>(), floats.data<float>() + floats.count(),
                     [](float x) { return std::isnan(x); });
}

Tensor row_of(const Tensor& batch, int64_t row) {
  Sizes shape = batch.shape();
  shape[0] = 1;
  return Tensor::view(batch.data<char>() + row * (batch.bytes() / batch.shape()[0]), batch.dtype(), shape);
}

}  // namespace

SampleSet::SampleSet(const Samples& samples, const ir::Graph& graph, std::vector<TensorInfo> inputs)
    : inputs_(std::move(inputs)), has_rows_(has_batch_axis(graph)), file_(open_temporary_file()) {
  size_t batches = 0;
  samples(inputs_, [&](std::span<const Tensor> batch) {
    naming_errors([&] { return fmt::format("batch {} of the samples", batches); }, [&] { add_batch(batch); });
    ++batches;
  });
  if (std::fflush(file_.get()) != 0) fail_to_keep();
  if (records_.empty()) fail("the samples are empty; supply real inputs, such as 100 from the training data");
  std::ranges::sort(records_, {}, &Record::digest);
  records_.erase(std::ranges::unique(records_, {}, &Record::digest).begin(), records_.end());
}

Tensor SampleSet::conformed(const Tensor& given, const TensorInfo& input) const {
  if (given.device().is_cuda())
    fail("input '{}' is on {}, but must be on the host", input.name, to_string(given.device()));
  Sizes shape = given.shape();
  if (has_rows_ && shape.size() + 1 == input.shape.size()) shape.insert(shape.begin(), 1);
  bool fits = shape.size() == input.shape.size() && is_float(given.dtype()) == is_float(input.dtype);
  for (size_t axis = has_rows_; fits && axis < shape.size(); ++axis)
    fits = input.shape[axis].is_dynamic() || input.shape[axis].size == shape[axis];
  if (!fits)
    fail("input '{}' is {} {}, but the model takes {}", input.name, to_string(given.dtype()), shape_text(given.shape()),
         to_string(input));
  if (has_nan(given)) fail("input '{}' holds NaN", input.name);
  return given.to(input.dtype).reshaped(shape);
}

void SampleSet::add_batch(std::span<const Tensor> batch) {
  if (batch.size() != inputs_.size()) fail("it has {} tensors, but the model takes {}", batch.size(), inputs_.size());
  std::vector<Tensor> tensors;
  tensors.reserve(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) tensors.push_back(conformed(batch[i], inputs_[i]));
  if (!has_rows_) return add(tensors);

  const int64_t rows = tensors[0].shape()[0];
  for (size_t i = 0; i < tensors.size(); ++i)
    if (tensors[i].shape()[0] != rows)
      fail("input '{}' has {} rows, but '{}' has {}", inputs_[0].name, rows, inputs_[i].name, tensors[i].shape()[0]);
  std::vector<Tensor> one(tensors.size());
  for (int64_t row = 0; row < rows; ++row) {
    std::ranges::transform(tensors, one.begin(), [&](const Tensor& tensor) { return row_of(tensor, row); });
    add(one);
  }
}

void SampleSet::add(std::span<const Tensor> tensors) {
  check_interrupt();
  if (std::ranges::all_of(tensors, [](const Tensor& tensor) { return tensor.count() == 0; })) return;
  Record record{.offset = ftello(file_.get()), .is_uniform = true};
  for (const Tensor& tensor : tensors) {
    record.digest = burnish::digest(record.digest + shape_text(tensor.shape()) +
                                    burnish::digest({tensor.data<char>(), tensor.bytes()}));
    record.shapes.push_back(tensor.shape());
    record.is_uniform &= tensor.count() == 0 || passes::is_uniform(tensor);
    if (std::fwrite(tensor.data(), 1, tensor.bytes(), file_.get()) != tensor.bytes()) fail_to_keep();
  }
  records_.push_back(std::move(record));
}

SampleSet SampleSet::part(size_t first, size_t count) const {
  SampleSet result = *this;
  result.records_.erase(result.records_.begin(),
                        result.records_.begin() + std::ssize(std::span(records_).first(first)));
  result.records_.resize(std::min(count, result.size()));
  return result;
}

std::string SampleSet::digest() const { return burnish::digest(join(records_, "", std::mem_fn(&Record::digest))); }

bool SampleSet::is_constant() const {
  // A model may take single numbers, and then it is the samples that have to differ.
  const auto is_number = [](const Sizes& shape) { return element_count(shape) <= 1; };
  if (std::ranges::all_of(records_[0].shapes, is_number)) return size() == 1;
  return std::ranges::all_of(records_, &Record::is_uniform);
}

int64_t SampleSet::batch_size(bool as_tuned) const {
  if (!has_rows_) return 1;
  const Axis& axis = inputs_[0].shape[0];
  return std::max<int64_t>({1, axis.bounds.min, as_tuned || !axis.is_dynamic() ? axis.size.value_or(1) : 1});
}

ir::Bindings SampleSet::sizes() const {
  ir::Bindings sizes;
  for (size_t i = 0; i < inputs_.size(); ++i)
    for (size_t axis = 0; axis < inputs_[i].shape.size(); ++axis)
      if (const Axis& info = inputs_[i].shape[axis]; info.is_dynamic())
        sizes[info.symbol] = has_rows_ && axis == 0 ? batch_size(false) : records_[0].shapes[i][axis];
  return sizes;
}

void SampleSet::for_each(const Visit& visit, bool as_tuned) const {
  std::vector<const Record*> order;
  order.reserve(size());
  for (const Record& record : records_) order.push_back(&record);
  std::ranges::stable_sort(order, {}, &Record::shapes);

  const int64_t batch = batch_size(as_tuned);
  for (size_t first = 0, rows = 1; first < order.size(); first += rows) {
    check_interrupt();
    const std::vector<Sizes>& shapes = order[first]->shapes;
    for (rows = 1; rows < batch && first + rows < order.size() && order[first + rows]->shapes == shapes;) ++rows;
    std::vector<Tensor> tensors;
    for (size_t i = 0, start = 0; i < inputs_.size(); ++i) {
      Sizes shape = shapes[i];
      if (has_rows_) shape[0] = batch;
      const Tensor& tensor = tensors.emplace_back(inputs_[i].dtype, shape);
      const size_t bytes = tensor.bytes() / batch;
      for (int64_t row = 0; row < batch; ++row) {
        const auto offset = static_cast<off_t>(order[first + row % rows]->offset + start);
        if (fseeko(file_.get(), offset, SEEK_SET) != 0 ||
            std::fread(tensor.data<char>() + row * bytes, 1, bytes, file_.get()) != bytes)
          fail_to_keep();
      }
      start += bytes;
    }
    visit(tensors, static_cast<int64_t>(rows));
  }
}

}  // namespace burnish::compress
