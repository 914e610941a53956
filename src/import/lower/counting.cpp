#include "import/lower/counting.h"

#include <algorithm>
#include <cmath>

#include "base/message.h"
#include "import/lower/axes.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"

namespace burnish::lower {
namespace {

using ir::Dim;
using ir::Fn;

Value as_vector(Value x) { return reshape(x, {ir::product(x.shape())}); }

Value as_i64(Value x) {
  if (is_float(x.dtype())) fail("a size must be an integer, but is {}", to_string(x.dtype()));
  return emit(cast(x, DType::i64));
}

/// The elements of a vector or scalar, with nothing for each that depends on data.
std::vector<std::optional<Dim>> find_known(Value list) {
  Builder& builder = list.builder();
  std::vector<std::optional<Dim>> elements;
  for (std::vector<Value> stack = {list}; !stack.empty();) {
    const Value values = stack.back();
    stack.pop_back();
    const int64_t count = ir::product(values.shape()).value();
    if (count == 0) continue;
    const ir::Node* producer = builder.producer(values);
    if (const std::optional<ir::Shape> known = builder.dims(values)) {
      elements.insert(elements.end(), known->begin(), known->end());
    } else if (values.rank() == 1 && producer && producer->op->as<ir::Concat>()) {
      for (auto part = producer->inputs.rbegin(); part != producer->inputs.rend(); ++part)
        stack.emplace_back(builder, *part);
    } else {
      elements.resize(elements.size() + count);
    }
  }
  return elements;
}

}  // namespace

Value true_positions(Value flags, const std::optional<Dim>& limit) {
  const Value list = emit(cast(as_vector(flags), DType::boolean));
  const Value count = scalar(reduce(ir::ReduceKind::sum, cast(list, DType::i64), {0}));
  const Dim bound = limit ? min(*limit, list.dim(0)) : list.dim(0);
  return narrow(add_node(ir::FindTrue(), {list}), 0, 0, flags.builder().read_size(count, bound));
}

std::vector<Value> coordinates(Value positions, const ir::Shape& shape) {
  Builder& builder = positions.builder();
  std::vector<Value> result;
  for (auto axis = shape.begin(); axis != shape.end(); ++axis) {
    const Dim step = ir::product({axis + 1, shape.end()});
    Formula place = positions;
    if (step != 1) place = place / builder.sizes({step}, {});
    if (ir::product({shape.begin(), axis}) != 1) place = call(Fn::mod, {place, builder.sizes({*axis}, {})});
    result.push_back(*axis == 1 ? expand(builder.sizes({0}, {}), positions.shape()) : emit(place));
  }
  return result;
}

Value take(Value x, int64_t axis, Value indices) { return add_node(ir::Gather(axis), {x, indices}); }

std::vector<Value> elements(Value list) {
  constexpr int64_t kMaxSizes = 64;
  const Value vector = as_vector(as_i64(list));
  if (!vector.dim(0).is_constant() || vector.dim(0).value() > kMaxSizes)
    fail("a list of sizes must have a fixed length of at most {}, but has {}", kMaxSizes, vector.dim(0).text());
  const std::vector<std::optional<Dim>> known = find_known(list);
  std::vector<Value> result;
  result.reserve(known.size());
  for (const std::optional<Dim>& size : known)
    result.push_back(size ? list.builder().sizes({*size}, {}) : scalar(narrow(vector, 0, std::ssize(result), 1)));
  return result;
}

ir::Shape read_sizes(Value list) {
  ir::Shape sizes;
  for (const Value& size : elements(list)) sizes.push_back(list.builder().read_size(size));
  return sizes;
}

ir::Shape read_new_shape(Value x, Value list, bool zero_copies) {
  Builder& builder = x.builder();
  const std::vector<Value> asked = elements(list);
  std::vector<Value> copied = asked;
  Value others = builder.sizes({1}, {});
  for (int axis = 0; axis < std::ssize(asked); ++axis) {
    if (zero_copies && axis < x.rank())
      copied[axis] = emit(select(equal(asked[axis], 0.0), builder.sizes({x.dim(axis)}, {}), asked[axis]));
    others = emit(others * abs(copied[axis]));
  }
  const Formula rest = builder.sizes({ir::product(x.shape())}, {}) / call(Fn::max, {others, 1.0});
  ir::Shape sizes;
  for (size_t i = 0; i < asked.size(); ++i)
    sizes.push_back(
        builder.read_size(builder.dims(asked[i]) ? asked[i] : emit(select(equal(asked[i], -1.0), rest, copied[i]))));
  return sizes;
}

void narrow(ir::Slice& slice, int64_t axis, Value start, Value end, int64_t step) {
  Builder& builder = start.builder();
  const std::optional<ir::Shape> known_start = builder.dims(start), known_end = builder.dims(end);
  if (known_start && known_end) return narrow(slice, axis, known_start->front(), known_end->front(), step);
  if (step == 0) fail("its step on axis {} is 0", axis);
  const Dim length = slice.sizes[axis];
  const Value size = builder.sizes({length}, {}), high = builder.sizes({step > 0 ? length : length - 1}, {});
  const auto from_front = [&](Value given, double low) {
    const Formula place = call(Fn::max, {call(Fn::min, {given, size}), -size - 1.0});
    return emit(call(Fn::min, {call(Fn::max, {select(less(place, 0.0), place + size, place), low}), high}));
  };
  const Value first = from_front(start, 0), last = from_front(end, step > 0 ? 0 : -1);
  const double stride = std::min(std::abs(static_cast<double>(step)), 0x1p40);
  const Formula span = step > 0 ? last - first : first - last;
  slice.starts[axis] = clamped_size(first, length);
  slice.sizes[axis] =
      clamped_size(emit((span + (stride - 1)) / stride), ceil_div(length, static_cast<int64_t>(stride)));
  slice.steps[axis] = static_cast<int64_t>(step > 0 ? stride : -stride);
}

Dim clamped_size(Value value, const std::optional<Dim>& bound) {
  Builder& builder = value.builder();
  const Value number = as_i64(scalar(value));
  if (const std::optional<ir::Shape> known = builder.dims(number))
    return bound ? min(max(known->front(), 0), *bound) : max(known->front(), 0);
  const Formula size = call(Fn::max, {number, 0.0});
  return builder.read_size(emit(bound ? call(Fn::min, {size, builder.sizes({*bound}, {})}) : size), bound);
}

}  // namespace burnish::lower
