#include "ir/ops/control.h"

#include <algorithm>
#include <functional>

#include "base/message.h"
#include "ir/ops/checks.h"

namespace burnish::ir {
namespace {

void require_symbols(const Shape& defines) {
  for (const Dim& size : defines)
    if (!size.as_symbol()) fail("it can only define symbols, and {} is not one", size.text());
}

void require_part(int64_t count, std::span<const TensorType> inputs) {
  if (count < 0 || count > std::ssize(inputs)) fail("{} of its {} inputs cannot be picked", count, inputs.size());
}

void require_alike(const TensorType& a, const TensorType& b) {
  require_same_dtype(a, b);
  if (a.rank() != b.rank())
    fail("{} and {} must have the same number of axes", shape_text(a.shape), shape_text(b.shape));
}

/// Deals out `shapes`, to each of `types` as many sizes as it has.
std::vector<TensorType> with_shapes(std::vector<TensorType> types, const Shape& shapes) {
  size_t axes = 0;
  for (const TensorType& type : types) axes += type.rank();
  require_entry_count("the shapes", shapes.size(), axes);
  if (types.empty()) fail("it has no outputs");
  auto next = shapes.begin();
  for (TensorType& type : types)
    for (Dim& size : type.shape) size = *next++;
  return types;
}

}  // namespace

void ControlOp::evaluate(std::span<const Tensor> /*inputs*/, std::span<const Tensor> /*outputs*/) const {
  fail("only an engine can run it");
}

std::vector<Attribute> ReadSize::attributes() { return {{"defines", &defines}, {"bound", &bound}}; }

std::vector<TensorType> ReadSize::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 1);
  require_entry_count("the symbols", defines.size(), 1);
  require_symbols(defines);
  if (inputs[0] != TensorType{DType::i64, {}})
    fail("a size must be one int64, but is {} {}", to_string(inputs[0].dtype), shape_text(inputs[0].shape));
  return {inputs[0]};
}

std::vector<Attribute> Trim::attributes() { return {{"sizes", &sizes}}; }

std::vector<TensorType> Trim::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 1);
  require_entry_count("the sizes", sizes.size(), inputs[0].rank());
  if (!std::ranges::equal(inputs[0].shape, sizes, std::not_fn(known_less)))
    fail("cannot take {} from {}", shape_text(sizes), shape_text(inputs[0].shape));
  return {{inputs[0].dtype, sizes}};
}

std::vector<Attribute> If::attributes() {
  return {{"defines", &defines}, {"condition", &condition}, {"results", &results}, {"shapes", &shapes}};
}

std::vector<TensorType> If::infer(std::span<const TensorType> inputs) const {
  require_symbols(defines);
  require_entry_count("the condition", condition.size(), 1);
  require_part(results, inputs);
  require_part(2 * results, inputs);
  for (int64_t i = 0; i < results; ++i) require_alike(inputs[i], inputs[results + i]);
  return with_shapes({inputs.begin(), inputs.begin() + results}, shapes);
}

std::vector<Attribute> LoopInput::attributes() { return {{"defines", &defines}, {"id", &id}, {"shape", &shape}}; }

std::vector<TensorType> LoopInput::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 1);
  require_symbols(defines);
  return {{inputs[0].dtype, shape}};
}

std::vector<Attribute> Loop::attributes() {
  return {{"defines", &defines}, {"limit", &limit},     {"starts", &starts},   {"goes_on", &goes_on},
          {"carried", &carried}, {"scanned", &scanned}, {"stacked", &stacked}, {"shapes", &shapes}};
}

std::vector<TensorType> Loop::infer(std::span<const TensorType> inputs) const {
  require_symbols(defines);
  for (const Shape* size : {&limit, &starts, &goes_on}) require_entry_count("a limit or condition", size->size(), 1);
  for (const int64_t count : {carried, scanned, stacked}) require_part(count, inputs);
  require_part(2 * carried + scanned + stacked, inputs);
  for (int64_t i = 0; i < carried; ++i) require_alike(inputs[i], inputs[carried + scanned + i]);
  std::vector<TensorType> types(inputs.begin(), inputs.begin() + carried);
  for (const TensorType& part : inputs.subspan(2 * carried + scanned, stacked))
    types.push_back({part.dtype, Shape(part.rank() + 1)});
  return with_shapes(std::move(types), shapes);
}

}  // namespace burnish::ir
