#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "burnish/engine.h"
#include "burnish/image.h"
#include "burnish/inspect.h"
#include "commands.h"

namespace burnish::cli {

using Shapes = std::map<std::string, ShapeRange>;

/// Takes a decoded image to what an input needs.
using ImageConverter = std::function<Tensor(const Tensor& image)>;

/// "1x3x224x224", or three of those joined by colons. Gives nothing for any other text.
std::optional<ShapeRange> parse_range(std::string_view text);

/// What MODEL|ENGINE names, which is told by the file's content, with the options for building it.
class Model {
 public:
  /// Imports the model or loads the engine.
  explicit Model(const ModelArguments& arguments);

  bool is_engine() const { return std::holds_alternative<Engine>(source_); }
  bool has_samples() const { return options_.calibration != nullptr; }
  /// What --calibrate gave.
  const Samples& samples() const { return options_.calibration; }
  /// As the file declares them, except where --shape says otherwise.
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  /// What --shape gave.
  const Shapes& shapes() const { return shapes_; }
  /// The preset, or else the file's own recipe, with the adjustments made.
  std::optional<ImageRecipe> recipe(const RecipeArguments& arguments) const;
  /// Empty if the input needs a recipe, and there is none.
  ImageConverter converter(const TensorInfo& input, const std::optional<ImageRecipe>& recipe) const;

  /// Builds the model. An engine that the options do not touch is returned as it was loaded.
  Engine engine(Shapes shapes, Metadata metadata = {}) const;
  /// The graph before optimising, which an engine no longer has.
  std::optional<GraphInfo> imported_graph() const;

 private:
  Metadata metadata() const;

  BuildOptions options_;
  std::variant<Network, Engine> source_;
  std::vector<TensorInfo> inputs_;
  Shapes shapes_;
};

std::string names_of(const std::vector<TensorInfo>& tensors);

}  // namespace burnish::cli
