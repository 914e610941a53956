#include "ir/op.h"

#include <cstring>

#include "base/message.h"
#include "ir/ops/attention.h"
#include "ir/ops/control.h"
#include "ir/ops/custom.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/sample.h"
#include "ir/ops/select_boxes.h"
#include "ir/ops/view.h"

namespace burnish::ir {
namespace {

template <class... Ops>
std::unique_ptr<Op> make_one_of(std::string_view name) {
  std::unique_ptr<Op> op;
  const auto consider = [&]<class T>(T candidate) {
    if (candidate.name() == name) op = std::make_unique<T>(std::move(candidate));
  };
  (consider(Ops()), ...);
  if (!op) fail("there is no operator named '{}'", name);
  return op;
}

struct FieldText {
  template <class T>
  std::string operator()(T* value) const {
    return fmt::format("{}", *value);
  }
  std::string operator()(Sizes* sizes) const { return shape_text(to_shape(*sizes)); }
  std::string operator()(Shape* shape) const { return shape_text(*shape); }
  std::string operator()(Expr* expr) const { return fmt::format("{{{}}}", expr->text()); }
  /// With its length, so that no text can pass for further attributes.
  std::string operator()(std::string* text) const { return fmt::format("{}:'{}'", text->size(), *text); }
  std::string operator()(std::vector<double>* numbers) const {
    return "[" + join(*numbers, ", ", [](double number) { return fmt::format("{}", number); }) + "]";
  }
  std::string operator()(Choice choice) const { return std::string(choice.names[choice.get()]); }
};

}  // namespace

int Choice::get() const {
  int index = 0;
  std::memcpy(&index, value, sizeof index);
  return index;
}

void Choice::set(int index) const {
  if (index < 0 || index >= names.size())
    fail("there is no choice {} among {}", index, join(names, ", ", [](std::string_view name) { return name; }));
  std::memcpy(value, &index, sizeof index);
}

std::string Op::text() const {
  const std::unique_ptr<Op> copy = clone();
  return fmt::format("{}({})", name(), join(copy->attributes(), ", ", [](const Attribute& attribute) {
                       return fmt::format("{}={}", attribute.name, std::visit(FieldText{}, attribute.field));
                     }));
}

std::unique_ptr<Op> make_op(std::string_view name) {
  if (name.starts_with(Custom::kPrefix))
    return std::make_unique<Custom>(std::string(name.substr(Custom::kPrefix.size())));
  return make_one_of<Elementwise, Conv, MatMul, Pool, AdaptivePool, Reduce, Softmax, Normalize, Attention, Reshape,
                     Transpose, Slice, Expand, Concat, Pad, Gather, GatherElements, Scatter, TopK, NonMaxSuppression,
                     SelectBoxes, CumSum, FindTrue, ReadSize, Trim, If, LoopInput, Loop, Resize, GridSample, RoiAlign,
                     DimValues>(name);
}

}  // namespace burnish::ir
