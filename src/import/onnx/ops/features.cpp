// The steps that turn raw numbers into features, in classical machine learning's pipelines.
#include <algorithm>

#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"

namespace burnish::onnx {
namespace {

using ir::Dim;
using ir::Fn;

/// Each skip takes nodes of its own.
constexpr int64_t kMostSkips = 1024;

Value floats(Builder& builder, const std::vector<double>& values) {
  return builder.constant(make_tensor(DType::f64, {std::ssize(values)}, values).to(DType::f32));
}

/// How often each of `grams` [count, size] occurs in each row of `tokens` [rows, length, 1], with its tokens `distance`
/// apart. Gives [rows, 1, count].
Value count_grams(Value tokens, Value grams, int64_t distance) {
  const int64_t size = grams.dim(1).value();
  const Dim starts = max(tokens.dim(1) - (size - 1) * distance, 0);
  Formula matches = 1.0;
  for (int64_t i = 0; i < size; ++i) {
    const Value seen = narrow(tokens, 1, min(tokens.dim(1), i * distance), starts);
    matches = call(Fn::logical_and, {matches, equal(seen, squeeze(narrow(grams, 1, i, 1), {1}))});
  }
  return reduce(ir::ReduceKind::sum, cast(matches, DType::f32), {1});
}

/// `counts` [rows, count] are of the grams in the pool from number `first`.
Value weighted(NodeContext& node, Value counts, int64_t first) {
  node.required<std::string>("mode");
  const int mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const Formula terms = mode == 1 ? call(Fn::min, {counts, 1.0}) : counts;
  const auto weights = node.attribute<std::vector<double>>("weights");
  return emit(weights && mode != 0 ? terms * narrow(floats(node.builder(), *weights), 0, first, counts.dim(1)) : terms);
}

/// Gives [rows, outputs].
Value count_pool(NodeContext& node, Value tokens) {
  const auto pool = node.required<Sizes>("pool_int64s"), places = node.required<Sizes>("ngram_indexes");
  auto bounds = node.required<Sizes>("ngram_counts");
  bounds.push_back(std::ssize(pool));
  const auto least = node.required<int64_t>("min_gram_length"), most = node.required<int64_t>("max_gram_length");
  const auto skips = node.required<int64_t>("max_skip_count");
  if (skips < 0 || skips > kMostSkips)
    fail("its attribute 'max_skip_count' is {}, but must be 0 to {}", skips, kMostSkips);
  if (places.empty() || std::ranges::min(places) < 0 || bounds[0] < 0 || !std::ranges::is_sorted(bounds))
    fail("its ngram_counts must rise within the pool, and its ngram_indexes must not be negative");

  for (const char* name : {"mode", "weights"}) node.ignore(name);  // where no gram is counted

  Builder& builder = node.builder();
  const Dim rows = tokens.dim(0);
  const Value all_grams = builder.sizes(ir::to_shape(pool), {std::ssize(pool)});
  const Value all_places = builder.sizes(ir::to_shape(places), {std::ssize(places)});
  Value totals = expand(floats(builder, {0}), {rows, Dim(std::ranges::max(places)) + 1});
  for (int64_t size = 1, first = 0; size < std::ssize(bounds); ++size) {
    const int64_t count = (bounds[size] - bounds[size - 1]) / size;
    if (count > 0 && size >= least && size <= most) {
      const Value grams = reshape(narrow(all_grams, 0, bounds[size - 1], count * size), {count, size});
      Value counts = count_grams(tokens, grams, 1);
      for (int64_t skip = 1; size > 1 && skip <= skips; ++skip)
        counts = emit(counts + count_grams(tokens, grams, skip + 1));
      const Value targets = expand(narrow(all_places, 0, first, count), {rows, count});
      totals = add_node(ir::Scatter(1, ir::ScatterKind::add),
                        {totals, targets, weighted(node, squeeze(counts, {1}), first)});
    }
    first += count;
  }
  return totals;
}

Value tf_idf(NodeContext& node) {
  const Value x = node.input(0);
  if (x.rank() != 1 && x.rank() != 2) fail("its input is {}, but must have 1 or 2 axes", ir::shape_text(x.shape()));
  const Value tokens = reshape(emit(cast(x, DType::i64)), {x.rank() == 2 ? x.dim(0) : 1, x.dim(x.rank() - 1), 1});
  const Value y = count_pool(node, tokens);
  return x.rank() == 2 ? y : squeeze(y, {0});
}

Value binarize(NodeContext& node) {
  const Value x = node.input(0);
  return emit(cast(less(node.real("threshold", 0), is_float(x.dtype()) ? x : cast(x, DType::f64)), x.dtype()));
}

/// A vector is one row.
Value extract_features(NodeContext& node) {
  const Value given = node.input(0), x = given.rank() == 1 ? reshape(given, {1, given.dim(0)}) : given;
  const Value indices = node.input(1);
  return add_node(ir::Gather(resolve_axis(-1, x.rank())), {x, reshape(indices, {ir::product(indices.shape())})});
}

Value rescale(NodeContext& node) {
  const auto list = [&](std::string_view name) {
    return floats(node.builder(), node.required<std::vector<double>>(name));
  };
  return emit((cast(node.input(0), DType::f32) - list("offset")) * list("scale"));
}

}  // namespace

void register_features(Registry& registry) {
  registry["TfIdfVectorizer"] = tf_idf;
  registry["ai.onnx.ml.ArrayFeatureExtractor"] = extract_features;
  registry["ai.onnx.ml.Binarizer"] = binarize;
  registry["ai.onnx.ml.Scaler"] = rescale;
}

}  // namespace burnish::onnx
