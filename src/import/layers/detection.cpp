// Non-maximum suppression. Every step has a size that does not depend on data, until the last.
#include "base/message.h"
#include "import/layers/definition.h"
#include "import/lower/selection.h"
#include "ir/data_sizes.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/select_boxes.h"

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

/// Boxes [N, A, 4], with the score and the i64 number of each one's best class, [N, A, 1].
struct Candidates {
  ValueId boxes, scores, classes;
};

/// The table of `ir::SelectBoxes`, with one list for each image.
ValueId select(const Scope& scope, const Candidates& all, const nn::SuppressionOptions& options) {
  const Dim images = scope.shape(all.boxes)[0], count = scope.shape(all.boxes)[1];
  ir::SelectBoxes op;
  op.room = {min(count, std::min(options.candidates, options.limit))};
  op.threshold = options.iou_threshold;
  op.candidates = options.candidates;
  op.has_least = op.has_labels = true;
  const Tensor least(DType::f32, {});
  *least.data<float>() = static_cast<float>(options.score_threshold);
  return scope.add(
      op, {all.boxes, scope.reshape(all.scores, {images, 1, count}), scope.integer(options.limit), scope.integer(count),
           scope.graph.add_constant(least), scope.reshape(all.classes, {images, count})});
}

Dim read_count(const Scope& scope, ValueId count, const Dim& bound) {
  const size_t earlier = ir::data_sizes(scope.graph).size();
  ir::ReadSize read;
  read.defines = {Dim::symbol(earlier == 0 ? "detection_count" : fmt::format("detection_count_{}", earlier))};
  read.bound = {bound};
  scope.add(read, {scope.reshape(count, {})});
  return read.defines[0];
}

ValueId list_detections(const Scope& scope, const Candidates& all, ValueId table) {
  const Dim images = scope.shape(all.boxes)[0], count = scope.shape(all.boxes)[1], bound = scope.shape(table)[0] - 1;
  const auto column = [&](int64_t which, const Dim& rows) { return scope.crop(table, {0, which}, {rows, 1}); };
  const ValueId image = column(ir::SelectBoxes::kImage, bound), box = column(ir::SelectBoxes::kBox, bound);
  const ValueId positions = scope.reshape(
      images == 1 ? box : scope.call(Fn::add, {scope.call(Fn::mul, {image, scope.integer(count)}), box}), {bound});
  const auto picked = [&](ValueId x) {
    return scope.add(ir::Gather(0), {scope.reshape(x, {images * count, scope.shape(x)[2]}), positions});
  };
  const ValueId rows = scope.add(ir::Concat(1), {cast(scope, image, DType::f32), picked(all.boxes), picked(all.scores),
                                                 cast(scope, picked(all.classes), DType::f32)});
  return scope.crop(rows, {0, 0}, {read_count(scope, column(ir::SelectBoxes::kCount, 1), bound), 7});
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
    if (scope.fixed_size(2) == 0) fail("its scores have no classes");
    const lower::Ranked best = lower::top_k(scope, burnish::cast(scope, scope.x(), DType::f32), 2, 1);
    const Candidates all{burnish::cast(scope, scope.inputs[1], DType::f32), best.values, best.indices};
    return list_detections(scope, all, select(scope, all, options));
  });
}

}  // namespace burnish
