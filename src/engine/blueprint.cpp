#include "engine/blueprint.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/message.h"
#include "engine/calibrate.h"
#include "import/wts/weights.h"
#include "ir/ops/view.h"
#include "passes/passes.h"

namespace burnish::engine {
namespace {

using namespace ir;
using Names = std::set<std::string>;

/// Constants that seem not to be trained are kept while they come to less than this, or a fiftieth of the weights.
constexpr size_t kKeptBytes = size_t{64} << 10, kWeightsForEachKeptByte = 50;

bool is_from_weights(const Value& value) {
  return value.constant && !value.origins.empty() && value.constant->count() > 0;
}

/// Tells constants apart by more than their memory, which a model may share between equal weights.
auto identity_of(const Value& value) {
  return std::tuple<const void*, size_t, DType, std::vector<std::string>>(
      value.constant->data(), value.constant->bytes(), value.storage, value.origins);
}

/// Turns the graph's constants that are in the recipe into inputs, and gives the recipe an output for each.
void cut(Blueprint& blueprint, Names& settings) {
  Graph &graph = blueprint.graph, &recipe = blueprint.recipe;
  std::map<decltype(identity_of({})), ValueId> sources;
  for (ValueId id = 0; id < std::ssize(recipe.values); ++id)
    if (is_from_weights(recipe.values[id])) sources.try_emplace(identity_of(recipe.values[id]), id);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    Value& value = graph.values[id];
    if (!is_from_weights(value)) continue;
    if (const auto source = sources.find(identity_of(value)); source != sources.end()) {
      recipe.outputs.push_back({{}, source->second});
      graph.inputs.push_back({{}, id});
      value.constant.reset();
    } else {
      settings.insert(value.origins.begin(), value.origins.end());
    }
  }
}

/// Leaves elements only in the values that no node makes, and names only on those that are weights.
void unfold(Graph& recipe) {
  for (const Node& node : recipe.nodes) recipe.values[node.outputs[0]].constant.reset();
  for (Value& value : recipe.values) {
    value.name = value.constant && value.origins.size() == 1 ? value.origins[0] : "";
    value.origins.clear();
  }
}

/// Some converters store every weight as if it were part of a formula. Keeping those would double the engine.
void add_likely_weights(const Graph& recipe, Names& trained) {
  size_t weight_bytes = 0, kept_bytes = 0;
  for (const Value& value : recipe.values)
    if (!value.name.empty()) (trained.contains(value.name) ? weight_bytes : kept_bytes) += value.constant->bytes();
  if (kept_bytes <= std::max(kKeptBytes, weight_bytes / kWeightsForEachKeptByte)) return;
  for (const Value& value : recipe.values)
    if (!value.name.empty() && value.constant->count() > 1) trained.insert(value.name);
}

/// Matches a set of weights to a blueprint, and gathers all that is wrong with it.
class Supply {
 public:
  Supply(const Blueprint& blueprint, const Weights& weights) : weights_(weights), used_(blueprint.unused) {}

  /// Gives `value` the elements of the weight of its name, if there is one.
  void fill(Value& value) {
    used_.insert(value.name);
    if (!weights_.tensors.contains(value.name)) {
      if (!value.constant && faulty_.insert(value.name).second) missing_.push_back(value.name);
      return;
    }
    try {
      value.constant = wts::take(weights_, value.name, value.type.dtype, to_sizes(value.type.shape));
    } catch (const Error& error) {
      if (faulty_.insert(value.name).second) problems_.emplace_back(error.what());
    }
  }

  void require_unchanged(const Value& setting) {
    Value given = setting;
    fill(given);
    if (std::memcmp(given.constant->data(), setting.constant->data(), setting.constant->bytes()) != 0) {
      problems_.push_back(
          fmt::format("'{}' has changed, but the engine's form follows from it; build again instead", setting.name));
    }
  }

  void finish() {
    if (problems_.size() > kMostShown) {
      problems_[kMostShown - 1] = fmt::format("and {} more like these", problems_.size() - (kMostShown - 1));
      problems_.resize(kMostShown);
    }
    if (!missing_.empty()) problems_.push_back("these are missing: " + wts::list_names(missing_));
    const std::vector<std::string> extra = wts::left_over(weights_, used_);
    if (!extra.empty()) problems_.push_back("the model has no place for: " + wts::list_names(extra));
    if (problems_.empty()) return;
    const std::string_view gap = problems_.size() > 1 ? "\n  " : " ";
    const bool has_norms = std::ranges::any_of(extra, [](const auto& name) { return name.ends_with("running_var"); });
    fail("cannot refit the engine with {}:{}{}{}", wts::subject(weights_), gap, join(problems_, gap, std::identity()),
         has_norms && missing_.size() < extra.size()
             ? "\nIf the model's exporter folded its batch norms, refit from a new export instead."
             : "");
  }

 private:
  static constexpr size_t kMostShown = 10;

  const Weights& weights_;
  /// Several values may have one name. Any of them can be at fault, and the name is reported once.
  Names used_, faulty_;
  std::vector<std::string> missing_, problems_;
};

void evaluate(Graph& recipe) {
  for (const Node& node : recipe.nodes) {
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) inputs.push_back(*recipe.values[input].constant);
    Value& output = recipe.values[node.outputs[0]];
    const Sizes shape = to_sizes(output.type.shape);
    const bool is_reshape = node.op->as<Reshape>() != nullptr;
    output.constant = is_reshape ? inputs[0].reshaped(shape) : Tensor(output.type.dtype, shape);
    if (!is_reshape) node.op->evaluate(inputs, {&*output.constant, 1});
  }
}

}  // namespace

void Blueprint::verify() const {
  const auto is_named = [&](const Port& port) { return !recipe.values[port.value].name.empty(); };
  const auto is_plain = [](const Value& value) { return value.storage == value.type.dtype; };
  const auto has_elements = [&](const Value& value) {
    return value.constant && value.constant->count() > 0 && is_plain(value);
  };
  const auto has_one_output = [](const Node& node) { return node.outputs.size() == 1; };
  if (recipe.outputs.size() > graph.inputs.size() || !std::ranges::all_of(recipe.inputs, is_named) ||
      !std::ranges::all_of(recipe.values, is_plain) || !std::ranges::all_of(recipe.nodes, has_one_output) ||
      !std::ranges::all_of(settings, has_elements))
    fail("its record of the model's weights is malformed");
}

Blueprint Blueprint::detached() const {
  Blueprint result = *this;
  for (auto* values : {&result.graph.values, &result.recipe.values, &result.settings}) {
    for (Value& value : *values) {
      if (!value.constant) continue;
      const Tensor copy(value.storage, value.constant->shape());
      copy.copy_from(*value.constant);
      value.constant = copy;
    }
  }
  return result;
}

std::shared_ptr<const Blueprint> make_blueprint(Graph graph, importer::Provenance provenance,
                                                const BuildOptions& options) {
  if (provenance.folds.values.empty() || needs_calibrating(options)) return nullptr;
  Blueprint blueprint{.graph = std::move(graph),
                      .recipe = std::move(provenance.folds),
                      .unused = std::move(provenance.known),
                      .precision = options.precision,
                      .keep_fp32 = options.keep_fp32};
  Graph& recipe = blueprint.recipe;
  cut(blueprint, provenance.settings);
  unfold(recipe);
  for (Value& value : recipe.values) {
    if (!provenance.settings.contains(value.name)) continue;
    if (blueprint.unused.erase(value.name) > 0 && value.constant->count() > 0) blueprint.settings.push_back(value);
    value.name.clear();
  }
  passes::remove_dead(recipe);
  if (!provenance.is_exact) add_likely_weights(recipe, provenance.trained);
  for (ValueId id = 0; id < std::ssize(recipe.values); ++id) {
    Value& value = recipe.values[id];
    blueprint.unused.erase(value.name);
    if (provenance.trained.contains(value.name)) {
      recipe.inputs.push_back({{}, id});
      value.constant.reset();
    } else if (provenance.is_exact) {
      value.name.clear();
    }
  }
  return recipe.inputs.empty() ? nullptr : std::make_shared<Blueprint>(std::move(blueprint));
}

Graph instantiate(const Blueprint& blueprint, const Weights& weights) {
  Graph recipe = blueprint.recipe, graph = blueprint.graph;
  Supply supply(blueprint, weights);
  for (Value& value : recipe.values)
    if (!value.name.empty()) supply.fill(value);
  for (const Value& setting : blueprint.settings) supply.require_unchanged(setting);
  supply.finish();
  evaluate(recipe);
  for (auto output = recipe.outputs.rbegin(); output != recipe.outputs.rend(); ++output) {
    const ValueId slot = graph.inputs.back().value;
    graph.values[slot].constant = recipe.values[output->value].constant->reshaped(graph.sizes(slot));
    graph.inputs.pop_back();
  }
  graph.verify();
  return graph;
}

}  // namespace burnish::engine
