// Operators that index, rank or sum along one axis.
#include "import/lower/selection.h"
#include "ir/ops/indexed.h"
#include "ir/ops/ordered.h"
#include "support/case_shorthand.h"

namespace burnish::testing::shorthand {
namespace {

void add_indexed(Cases& cases) {
  for (const int axis : {0, 1, 2}) {
    Sizes picks{4, 5, 6};
    picks[axis] = 9;
    const std::string suffix = "_axis_" + std::to_string(axis);
    one(cases, "gather_elements" + suffix,
        [&](B& b) { return b.add(ir::GatherElements(axis), {b.input({4, 5, 6}), b.input(picks, i64, 3)}); });
    one(cases, "scatter" + suffix,
        [&](B& b) { return b.add(ir::Scatter(axis), {b.input({4, 5, 6}), b.input(picks, i32, 3), b.input(picks)}); });
  }
  one(cases, "gather_elements_booleans",
      [](B& b) { return b.add(ir::GatherElements(1), {b.input({3, 7}, boolean), b.input({3, 4}, i32, 6)}); });
  for (const int kind : {1, 2, 3, 4})
    for (const DType dtype : {f32, i32})
      one(cases, "scatter_kind_" + std::to_string(kind) + (dtype == i32 ? "_i32" : ""), [&](B& b) {
        return b.add(ir::Scatter(0, static_cast<ir::ScatterKind>(kind)),
                     {b.input({5, 70}, dtype, 3), b.input({8, 70}, i64, 4), b.input({8, 70}, dtype, 3)});
      });
  one(cases, "scatter_f16", [](B& b) {
    return b.add(ir::Scatter(1), {b.constant({3, 8}, f16), b.input({3, 2}, i64, 7), b.input({3, 2}, f16)});
  });
  one(cases, "scatter_nothing",
      [](B& b) { return b.add(ir::Scatter(0), {b.input({3, 2}), b.input({0, 2}, i64), b.input({0, 2})}); });
}

void add_ordered(Cases& cases) {
  for (const int size : {1, 45, 2500})
    one(cases, "find_true_" + std::to_string(size),
        [&](B& b) { return b.add(ir::FindTrue(), {b.input({size}, boolean)}); });
  one(cases, "top_k_of_many", [](B& b) { return b.add(ir::TopK(1, 5), {b.input({3, 1001})}); });
  one(cases, "top_k_ties", [](B& b) { return b.add(ir::TopK(1, 37, false), {b.input({2, 37, 3}, i64, 4)}); });
  one(cases, "top_k_f16", [](B& b) { return b.add(ir::TopK(0, 20), {b.input({300, 2}, f16)}); });
  for (const bool largest : {false, true})
    one(cases, largest ? "top_k_largest_nonfinite" : "top_k_smallest_nonfinite", [&](B& b) {
      return b.add(ir::TopK(0, 7, largest), {b.input(tensor_of({7}, {0, kNaN, -kInf, -0.0, kInf, kNaN, 1}))});
    });
  for (const int axis : {0, 1})
    one(cases, "running_sum_axis_" + std::to_string(axis),
        [&](B& b) { return b.add(ir::CumSum(axis), {b.input({7, 101})}); });
  for (const auto& [name, dtype] : {std::pair{"f16", f16}, {"f64", f64}, {"i8", i8}, {"i64", i64}})
    one(cases, std::string("running_sum_") + name,
        [dtype = dtype](B& b) { return b.add(ir::CumSum(1), {b.input({2, 70, 3}, dtype, 100)}); });
}

/// Whole coordinates keep every overlap well away from the threshold, or exactly on it.
Tensor crowded_boxes(int count) {
  std::vector<double> corners;
  for (int i = 0; i < count; ++i) {
    const double x = i * 37 % 41, y = i * 53 % 31;
    corners.insert(corners.end(), {x, y, x + i * 7 % 13 - 1, y + i * 11 % 9});
  }
  return tensor_of({1, count, 4}, corners);
}

void add_suppression(Cases& cases) {
  for (const int most : {0, 9, 700})
    one(cases, "suppress_shared_" + std::to_string(most), [&](B& b) {
      const ir::ValueId order = b.add(ir::TopK(2, 700), {b.input({1, 3, 700}, i32, 100)});
      const ir::ValueId limit = b.input(tensor_of({}, {static_cast<double>(most)}).to(i64));
      return b.add(ir::NonMaxSuppression(0.25),
                   {b.input(crowded_boxes(700)), b.input({1, 3, 700}, boolean), order, limit});
    });
  for (const int offset : {0, 1})
    many(cases, "suppress_offset_" + std::to_string(offset), [&](B& b) {
      const lower::Suppression rule{offset ? 600 : 45, -0.5, 0.25, static_cast<double>(offset)};
      const auto found = lower::suppress({b.graph, {"nms"}}, b.input(crowded_boxes(700)), b.input({3, 700}), rule);
      return Values{found.scores, found.boxes, found.indices, found.kept};
    });
}

}  // namespace

void add_line_cases(Cases& cases) {
  add_indexed(cases);
  add_ordered(cases);
  add_suppression(cases);
}

}  // namespace burnish::testing::shorthand
