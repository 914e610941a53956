#include <rapidcheck.h>

#include <cmath>
#include <numeric>

#include "base/indexing.h"
#include "checks.h"
#include "ir/graph.h"
#include "ir/ops/view.h"

namespace burnish::ir {
namespace {

using namespace burnish::testing;

/// From `least` to `most`, inclusive.
int64_t pick(int64_t least, int64_t most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

void expect_property(void (*property)()) { EXPECT_TRUE(rc::check(property)); }

/// A size, and its value worked out with plain integers.
struct Worked {
  Dim dim;
  int64_t value;
};

Worked random_dim(const Bindings& bindings, int depth) {
  if (depth == 0) {
    const int64_t constant = pick(-6, 9);
    const auto& [name, value] = *std::next(bindings.begin(), pick(0, std::ssize(bindings) - 1));
    return pick(0, 2) == 0 ? Worked{constant, constant} : Worked{Dim::symbol(name), value};
  }
  const Worked a = random_dim(bindings, depth - 1), b = random_dim(bindings, pick(0, depth - 1));
  const auto divided = [](const Worked& x, const Worked& y) {
    return y.value == 0 ? x
                        : Worked{floor_div(x.dim, y.dim), static_cast<int64_t>(std::floor(1.0L * x.value / y.value))};
  };
  const int64_t constant = pick(-3, 8);
  switch (pick(0, 7)) {
    case 0:
      return {a.dim + b.dim, a.value + b.value};
    case 1:
      return {a.dim - b.dim, a.value - b.value};
    case 2:
      return {a.dim * b.dim, a.value * b.value};
    case 3:
      return {min(a.dim, b.dim), std::min(a.value, b.value)};
    case 4:
      return {max(a.dim, b.dim), std::max(a.value, b.value)};
    case 5:
      return divided(a, b);
    default:
      return divided(a, {constant, constant});
  }
}

Bindings random_bindings() { return {{"n", pick(0, 12)}, {"a b", pick(0, 12)}}; }

TEST(DimProperty, SimplifyingKeepsTheValue) {
  expect_property([] {
    const Bindings bindings = random_bindings();
    for (int i = 0; i < 5; ++i) {
      const auto [dim, value] = random_dim(bindings, pick(1, 4));
      RC_ASSERT(dim.bind(bindings).value() == value);
      RC_ASSERT(dim.bind({*bindings.begin()}).bind(bindings).value() == value);
      RC_ASSERT(Dim::parse(dim.text()).text() == dim.text());
    }
  });
}

TEST(DimProperty, WhatIsKnownIsTrueAndProductsDivide) {
  expect_property([] {
    const Bindings bindings = random_bindings();
    const Worked a = random_dim(bindings, pick(0, 3)), b = random_dim(bindings, pick(0, 3));
    RC_ASSERT(!known_at_most(a.dim, b.dim) || a.value <= b.value);
    RC_ASSERT(!known_different(a.dim, b.dim) || a.value != b.value);
    if (b.dim != 0) RC_ASSERT(floor_div(a.dim * b.dim, b.dim).text() == a.dim.text());
  });
}

Sizes random_shape() {
  Sizes shape(pick(0, 4));
  for (int64_t& size : shape) size = pick(0, 2) == 0 && shape.size() < 4 ? pick(15, 24) : pick(1, 4);
  return shape;
}

Sizes random_order(size_t rank) {
  Sizes order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 1; i < rank; ++i) std::swap(order[i], order[pick(0, i)]);
  return order;
}

/// Small whole numbers, with the axes in any order, some reversed and some with gaps.
Tensor random_layout(const Sizes& shape, DType dtype) {
  Sizes strides(shape.size());
  int64_t extent = 1, offset = 0;
  for (const int64_t axis : random_order(shape.size())) {
    const int64_t stride = pick(0, 3) == 0 ? 2 * extent : extent;
    const bool reversed = pick(0, 3) == 0;
    strides[axis] = reversed ? -stride : stride;
    if (reversed) offset += stride * (shape[axis] - 1);
    extent = stride * shape[axis];
  }
  Values values(extent);
  for (int64_t i = 0; i < extent; ++i) values[i] = i * i % 101;
  return restride(tensor_of({extent}, values, dtype), shape, strides, offset);
}

/// The elements of `tensor` broadcast to `shape`, fetched one by one.
Values fetch(const Tensor& tensor, const Sizes& shape) {
  const Sizes strides = broadcast_strides(tensor.shape(), tensor.strides(), shape);
  Values values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    void* element = element_address(tensor, offset_of(i, shape, strides));
    Tensor::view(&values[i], DType::f64, {}).copy_from(Tensor::view(element, tensor.dtype(), {}));
  }
  return values;
}

DType random_float() { return std::array{DType::f32, DType::f32, DType::f16, DType::f64}[pick(0, 3)]; }

TEST(TensorProperty, CopiesBetweenAnyLayoutsAndTypes) {
  expect_property([] {
    const Sizes shape = random_shape();
    const auto any_dtype = [] { return std::array{DType::u8, DType::i64, DType::bf16, random_float()}[pick(0, 3)]; };
    const Tensor from = random_layout(shape, any_dtype()), to = random_layout(shape, any_dtype());
    to.copy_from(from);
    RC_ASSERT(fetch(to, shape) == fetch(from, shape));
  });
}

/// An expression over float inputs, and its elements worked out one by one. They stay exact in every float type.
std::pair<Expr, Values> random_expr(const std::vector<Values>& inputs, int depth) {
  if (depth == 0) {
    const int64_t index = pick(0, std::ssize(inputs));
    if (index == inputs.size()) return {Expr::real(50, DType::f32), Values(inputs[0].size(), 50)};
    return {Expr::input(index, DType::f32), inputs[index]};
  }
  auto [a, x] = random_expr(inputs, depth - 1);
  const auto [b, y] = random_expr(inputs, pick(0, depth - 1));
  const int64_t kind = pick(0, 2);
  for (size_t i = 0; i < x.size(); ++i) x[i] = kind == 0 ? x[i] + y[i] : kind == 1 ? x[i] - y[i] : std::min(x[i], y[i]);
  if (kind == 0) return {Expr::call(Fn::add, {a, b}), x};
  if (kind == 1) return {Expr::call(Fn::sub, {a.cast(DType::i32), b.cast(DType::i32)}).cast(DType::f32), x};
  return {Expr::call(Fn::select, {Expr::call(Fn::less, {a, b}), a, b}), x};
}

TEST(ExprProperty, EvaluatesOnAnyLayoutsAndReadsBack) {
  expect_property([] {
    const Sizes shape = random_shape();
    std::vector<Tensor> inputs;
    std::vector<Values> elements;
    for (int i = 0; i < 2; ++i) {
      Sizes own(shape.begin() + (shape.empty() ? 0 : pick(0, 1)), shape.end());
      for (int64_t& size : own) size = pick(0, 3) == 0 ? 1 : size;
      inputs.push_back(random_layout(own, random_float()));
      elements.push_back(fetch(inputs.back(), shape));
    }
    const auto [expr, expected] = random_expr(elements, pick(0, 3));
    const Tensor output = random_layout(shape, random_float());
    Expr::parse(expr.text()).evaluate(inputs, output, pick(0, 1) == 0);
    RC_ASSERT(fetch(output, shape) == expected);
  });
}

std::unique_ptr<ViewOp> random_view(const Sizes& shape) {
  const int64_t kind = pick(0, 4);
  if (kind == 0) return std::make_unique<Transpose>(random_order(shape.size()));
  if (kind == 1) {
    Shape wider = {pick(1, 2)};
    for (const int64_t size : shape) wider.emplace_back(size == 1 ? pick(1, 3) : size);
    return std::make_unique<Expand>(wider);
  }
  if (kind == 2) {
    auto slice = std::make_unique<Slice>();
    for (const int64_t size : shape) {
      const int64_t first = pick(0, size - 1), last = pick(0, size - 1), step = pick(1, 2) * (last < first ? -1 : 1);
      slice->starts.emplace_back(first);
      slice->steps.push_back(step);
      slice->sizes.emplace_back((last - first) / step + 1);
    }
    return slice;
  }
  Shape regrouped;
  int64_t left = 1;
  for (const int64_t size : shape) {
    left *= size;
    const int64_t taken = pick(0, 1) == 0 ? left : std::gcd(left, pick(1, 6));
    regrouped.emplace_back(taken);
    left /= taken;
  }
  regrouped.emplace_back(left);
  return std::make_unique<Reshape>(regrouped);
}

TEST(ViewProperty, AViewOfAnyLayoutHoldsWhatTheReferenceCopies) {
  expect_property([] {
    Tensor tensor = random_layout(random_shape(), DType::f32);
    for (int step = 0; step < 4; ++step) {
      const auto op = random_view(tensor.shape());
      const Tensor copy(DType::f32, to_sizes(op->infer({{{DType::f32, to_shape(tensor.shape())}}})[0].shape));
      op->evaluate(std::vector{tensor.contiguous()}, std::vector{copy});
      const auto view = op->view({tensor.shape(), tensor.strides()});
      RC_ASSERT(view || (op->as<Reshape>() && !tensor.is_contiguous()));
      tensor = view ? restride(tensor, view->shape, view->strides, view->offset) : copy;
      RC_ASSERT(tensor.shape() == copy.shape());
      RC_ASSERT(values_of(tensor) == values_of(copy));
    }
  });
}

/// Mostly small and valid, as in a file with a little damage.
int64_t random_attribute() {
  return pick(0, 11) > 0 ? pick(0, 5) / 2 + pick(0, 1)
                         : std::array<int64_t, 4>{-1, INT32_MAX, INT64_MAX, INT64_MIN}[pick(0, 3)];
}

struct Scramble {
  int64_t entries;

  void operator()(bool* flag) const { *flag = pick(0, 1) == 1; }
  void operator()(int64_t* number) const { *number = random_attribute(); }
  void operator()(double* /*number*/) const {}
  void operator()(std::string* /*text*/) const {}
  void operator()(Expr* expr) const { *expr = pick(0, 1) == 0 ? Expr() : Expr::input(pick(0, 2), DType::f32); }
  void operator()(Choice choice) const { choice.set(pick(0, std::ssize(choice.names) - 1)); }
  template <class List>
  void operator()(List* list) const {
    for (int64_t i = 0; i < entries; ++i) list->emplace_back(random_attribute());
  }
};

/// One node with random attributes and inputs, if the shape rule takes it and its output is small.
std::optional<Graph> random_node(std::string_view name) {
  std::shared_ptr<Op> op = make_op(name);
  const bool slides = name == "Conv" || name.ends_with("Pool");
  const int64_t entries = pick(0, 2), rank = slides ? entries + 2 : pick(0, 3) == 0 ? pick(0, 3) : entries;
  for (const Attribute& attribute : op->attributes()) std::visit(Scramble{entries}, attribute.field);
  Graph graph;
  std::vector<ValueId> inputs(name == "DimValues" ? 0 : pick(1, 2));
  for (ValueId& input : inputs) {
    Sizes shape(rank);
    for (int64_t& size : shape) size = pick(0, 6) / 2 + pick(0, 1);
    input = graph.add_constant(ramp(shape, -1, name == "Gather" ? DType::i32 : DType::f32));
  }
  try {
    graph.outputs.push_back({"y", graph.add_node(op, inputs)[0]});
  } catch (const Error&) {
    return std::nullopt;
  }
  if (element_count(graph.sizes(graph.outputs[0].value)) > 10000) return std::nullopt;
  return graph;
}

// Most telling under a sanitizer.
TEST(OpProperty, WhatAShapeRuleAcceptsCanBeEvaluated) {
  expect_property([] {
    for (const std::string_view name :
         {"Elementwise", "Conv", "MatMul", "Pool", "AdaptivePool", "Reduce", "Softmax", "Reshape", "Transpose", "Slice",
          "Expand", "Concat", "Pad", "Gather", "DimValues"}) {
      const std::optional<Graph> graph = random_node(name);
      if (!graph) continue;
      graph->verify();
      try {
        RC_ASSERT(interpret(*graph, {})[0].shape() == graph->sizes(graph->outputs[0].value));
      } catch (const Error& error) {
        RC_ASSERT(std::string_view(error.what()).starts_with("Gather: index"));
      }
    }
  });
}

}  // namespace
}  // namespace burnish::ir
