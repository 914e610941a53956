// Non-maximum suppression. Every step has a size that does not depend on data, until the last.
#include <numeric>

#include "base/message.h"
#include "import/layers/definition.h"
#include "import/lower/selection.h"
#include "ir/data_sizes.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"
#include "ir/ops/reduce.h"

namespace burnish {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::ValueId;
using nn::Scope;

ValueId cast(const Scope& scope, ValueId x, DType dtype) {
  return scope.add(ir::Elementwise(Expr::input(0, scope.graph.type(x).dtype).cast(dtype)), {x});
}

ValueId call(const Scope& scope, Fn fn, std::vector<ValueId> inputs) {
  return scope.graph.call(fn, std::move(inputs), scope.layers);
}

ValueId integer(const Scope& scope, const Dim& value) {
  ir::DimValues op;
  op.values = {value};
  return scope.add(op, {});
}

/// Each image's best boxes, best first: [N, K, 4], and their scores and i64 classes, [N, K].
struct Candidates {
  ValueId boxes, scores, classes;
};

Candidates choose(const Scope& scope, ValueId boxes, ValueId scores, int64_t count) {
  const ir::Shape lists{scope.shape(scores)[0], scope.shape(scores)[1]};
  const lower::Ranked classes = lower::top_k(scope, scores, 2, 1);
  const lower::Ranked best = lower::top_k(scope, scope.reshape(classes.values, lists), 1, count);
  return {lower::take_along(scope, boxes, best.indices, 1), best.values,
          lower::take_along(scope, scope.reshape(classes.indices, lists), best.indices, 1)};
}

/// Booleans [N, K].
ValueId survivors(const Scope& scope, const Candidates& best, int64_t classes, const nn::SuppressionOptions& options) {
  const Dim images = scope.shape(best.scores)[0], count = scope.shape(best.scores)[1];
  const Tensor ids(DType::i64, {classes, 1});
  std::iota(ids.data<int64_t>(), ids.data<int64_t>() + classes, 0);
  const Expr passes =
      Expr::call(Fn::less, {Expr::real(options.score_threshold, DType::f32), Expr::input(0, DType::f32)});
  const Expr belongs = Expr::call(Fn::equal, {Expr::input(1, DType::i64), Expr::input(2, DType::i64)});
  const ValueId eligible = scope.add(ir::Elementwise(Expr::call(Fn::logical_and, {passes, belongs})),
                                     {scope.reshape(best.scores, {images, 1, count}),
                                      scope.reshape(best.classes, {images, 1, count}), scope.graph.add_constant(ids)});
  const ValueId boxes = scope.expand(scope.reshape(best.boxes, {images, 1, count, 4}), {images, classes, count, 4});
  const ValueId by_class =
      cast(scope, scope.add(ir::NonMaxSuppression(options.iou_threshold), {boxes, eligible}), DType::i32);
  const ValueId kept = scope.reshape(scope.add(ir::Reduce(ir::ReduceKind::max, {1}), {by_class}), {images, count});
  const ValueId places = cast(scope, scope.add(ir::CumSum(1), {kept}), DType::i64);
  return call(
      scope, Fn::logical_and,
      {cast(scope, kept, DType::boolean), call(scope, Fn::less_equal, {places, integer(scope, options.limit)})});
}

/// How many of a vector of `flags` are set, as a size.
Dim count_true(const Scope& scope, ValueId flags, const Dim& bound) {
  const size_t earlier = ir::data_sizes(scope.graph).size();
  ir::ReadSize read;
  read.defines = {Dim::symbol(earlier == 0 ? "detection_count" : fmt::format("detection_count_{}", earlier))};
  read.bound = {bound};
  scope.add(read,
            {scope.reshape(scope.add(ir::Reduce(ir::ReduceKind::sum, {0}), {cast(scope, flags, DType::i64)}), {})});
  return read.defines[0];
}

ValueId list_detections(const Scope& scope, const Candidates& best, ValueId kept, int64_t limit) {
  const Dim images = scope.shape(kept)[0], count = scope.shape(kept)[1], all = images * count;
  const Dim bound = images * min(count, limit);
  const ValueId flags = scope.reshape(kept, {all});
  const ValueId positions = scope.crop(scope.add(ir::FindTrue(), {flags}), {0}, {bound});
  const auto columns = [&](ValueId x, int64_t width) {
    return scope.add(ir::Gather(0), {scope.reshape(x, {all, width}), positions});
  };
  const ValueId image = scope.reshape(call(scope, Fn::div, {positions, integer(scope, count)}), {bound, 1});
  const ValueId rows =
      scope.add(ir::Concat(1), {cast(scope, image, DType::f32), columns(best.boxes, 4), columns(best.scores, 1),
                                cast(scope, columns(best.classes, 1), DType::f32)});
  return scope.crop(rows, {0, 0}, {count_true(scope, flags, bound), 7});
}

}  // namespace

nn::Value Network::non_max_suppression(const Value& boxes, const Value& scores, const nn::SuppressionOptions& options) {
  return edit().add_unnamed("non_max_suppression", {scores, boxes}, [=](const Scope& scope) {
    const ir::Shape given = scope.shape(scope.x()), corners = scope.shape(scope.inputs[1]);
    if (given.size() != 3 || corners != ir::Shape{given[0], given[1], 4})
      fail("it takes boxes [N, A, 4] and scores [N, A, C], but has {} and {}", ir::shape_text(corners),
           ir::shape_text(given));
    if (options.candidates < 1 || options.limit < 1 || !(options.iou_threshold >= 0 && options.iou_threshold <= 1))
      fail("its candidates and limit must be positive, and its iou_threshold from 0 to 1");
    const int64_t classes = scope.fixed_size(2);
    const Candidates best = choose(scope, burnish::cast(scope, scope.inputs[1], DType::f32),
                                   burnish::cast(scope, scope.x(), DType::f32), options.candidates);
    return list_detections(scope, best, survivors(scope, best, classes, options), options.limit);
  });
}

}  // namespace burnish
