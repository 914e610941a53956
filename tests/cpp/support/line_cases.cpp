// Operators that index, rank or sum along one axis.
#include "import/lower/selection.h"
#include "ir/ops/indexed.h"
#include "ir/ops/ordered.h"
#include "ir/ops/select_boxes.h"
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

/// Few distinct values, so that ties cross every boundary between pieces, and each special one among them.
Tensor tied_values(const Sizes& shape, DType dtype) {
  const double specials[] = {kNaN, -kNaN, kInf, -kInf, 0.0, -0.0};
  std::vector<double> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t pick = i * 7919 % 1009;
    values[i] = pick < std::size(specials) ? specials[pick] : static_cast<double>(pick % 301) / 4 - 30;
  }
  return tensor_of(shape, values, dtype);
}

/// Picking and sorting, with no merge, one, and two.
void add_long_rankings(Cases& cases) {
  struct Ranking {
    std::string name;
    Sizes shape;
    int64_t count;
    DType dtype;
  };
  const Ranking rankings[] = {{"best_class", {70, 80}, 1, f32},  {"strided_f16", {2, 21, 33}, 2, f16},
                              {"logits", {2, 50257}, 5, f32},    {"few_f64", {2, 1539}, 16, f64},
                              {"anchors", {2, 8400}, 300, f32},  {"whole", {1, 17409}, 17409, f32},
                              {"most_f64", {2, 2050}, 1500, f64}};
  for (bool largest = true; const Ranking& test : rankings) {
    one(cases, "top_k_nonfinite_" + test.name,
        [&](B& b) { return b.add(ir::TopK(1, test.count, largest), {b.input(tied_values(test.shape, test.dtype))}); });
    largest = !largest;
  }
  one(cases, "top_k_long_i8", [](B& b) { return b.add(ir::TopK(0, 1100), {b.input({3000}, i8, 100)}); });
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
Tensor crowded_boxes(int count, int images = 1) {
  std::vector<double> corners;
  for (int i = 0; i < images * count; ++i) {
    const double x = i * 37 % 41, y = i * 53 % 31;
    corners.insert(corners.end(), {x, y, x + i * 7 % 13 - 1, y + i * 11 % 9});
  }
  return tensor_of({images, count, 4}, corners);
}

void add_selection(Cases& cases) {
  struct Selection {
    std::string name;
    int boxes, real, most;
    ir::BoxForm form;
    std::optional<double> least;
    bool has_labels = false;
    int64_t candidates = INT64_MAX;
  };
  using enum ir::BoxForm;
  // The longest is sorted outside shared memory, and keeps more than a block has threads.
  const Selection selections[] = {{"no_room", 5, 5, 0, corners, 0},
                                  {"none_pass", 45, 45, 9, corners, kInf},
                                  {"limited", 700, 700, 9, centred, 10},
                                  {"padded", 700, 333, 700, corners, {}},
                                  {"candidates", 700, 700, 300, ordered, -20, true, 100},
                                  {"long", 4500, 4500, 4500, ordered, -kInf, true}};
  for (const Selection& test : selections)
    one(cases, "select_boxes_nonfinite_" + test.name, [&](B& b) {
      ir::SelectBoxes op;
      op.room = {test.most};
      op.threshold = 0.25;
      op.form = test.form;
      op.candidates = test.candidates;
      op.has_least = test.least.has_value();
      op.has_labels = test.has_labels;
      const auto number = [&](double value, DType dtype) { return b.input(tensor_of({}, {value}, dtype)); };
      Values inputs{b.input(crowded_boxes(test.boxes, 2)), b.input(tied_values({2, 3, test.boxes}, f32)),
                    number(test.most, i64), number(test.real, i64)};
      if (test.least) inputs.push_back(number(*test.least, f32));
      if (test.has_labels) inputs.push_back(b.input({2, test.boxes}, i64, 2));
      return b.add(op, inputs);
    });
}

void add_suppression(Cases& cases) {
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
  add_long_rankings(cases);
  add_suppression(cases);
  add_selection(cases);
}

}  // namespace burnish::testing::shorthand
