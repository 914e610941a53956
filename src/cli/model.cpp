#include "model.h"

#include <algorithm>
#include <charconv>

#include "burnish/frames.h"
#include "burnish/operators.h"
#include "burnish/precision.h"
#include "burnish/samples.h"
#include "files.h"
#include "messages.h"

namespace burnish::cli {
namespace {

Frames parse_frames(const ModelArguments& arguments) {
  Frames frames{.format = arguments.frame_format.value_or("rgb"), .input = arguments.frame_input.value_or("")};
  if (arguments.frames == "any") return frames;
  const auto size = parse_range(*arguments.frames);
  if (!size) fail<UsageError>("--frames takes HxW, MIN:OPT:MAX or 'any', not '{}'", *arguments.frames);
  frames.size = *size;
  return frames;
}

BuildOptions parse_options(const ModelArguments& arguments) {
  BuildOptions options{.outputs = arguments.outputs,
                       .keep_fp32 = arguments.keep_fp32,
                       .workspace = arguments.workspace,
                       .time_budget = arguments.time_budget,
                       .progress = progress_bar(),
                       .calibration_cache = arguments.calibration_cache.value_or(""),
                       .tolerance = arguments.tolerance};
  if (arguments.calibrate && arguments.calibration_cache) check_can_write_file(*arguments.calibration_cache);
  if (arguments.frames) options.frames = parse_frames(arguments);
  parse_argument([&] {
    options.device = parse_device(arguments.device);
    if (arguments.precision) options.precision = parse_precision(*arguments.precision);
    options.calibration_method = parse_calibration_method(arguments.calibration_method);
  });
  return options;
}

std::variant<Network, Engine> open(const ModelArguments& arguments, const BuildOptions& options) {
  for (const std::string& library : arguments.operators) load_operators(library);
  // Reading a damaged engine as a model would blame the wrong format.
  if (is_engine_file(arguments.path) || arguments.path.extension() == ".engine") {
    if (arguments.weights) fail<UsageError>("--weights is for models, and {} is an engine", arguments.path.string());
    return Engine::load(arguments.path, {.device = options.device,
                                         .replan = !arguments.no_replan,
                                         .progress = options.progress,
                                         .discard_plans = arguments.discard_plans});
  }
  Network network = Network::from_file(
      arguments.path, {.weights = arguments.weights, .allow_random_weights = arguments.allow_random_weights});
  if (arguments.no_replan) fail<UsageError>("--no-replan is for engines, and {} is a model", arguments.path.string());
  if (arguments.discard_plans)
    fail<UsageError>("--discard-plans is for engines, and {} is a model", arguments.path.string());
  return network;
}

Shapes parse_shapes(const std::vector<std::string>& arguments, const std::vector<TensorInfo>& inputs) {
  Shapes shapes;
  for (const std::string& argument : arguments) {
    // A name may hold any character, and a shape holds no equals sign.
    const size_t equals = argument.rfind('=');
    const bool named = equals != std::string::npos;
    const auto range = parse_range(std::string_view(argument).substr(named ? equals + 1 : 0));
    if (!range || (!named && inputs.size() != 1)) {
      fail<UsageError>("--shape takes NAME=1x3x224x224 or NAME=MIN:OPT:MAX, not '{}'", argument);
    }
    const std::string name = named ? argument.substr(0, equals) : inputs[0].name;
    if (!shapes.emplace(name, *range).second) fail<UsageError>("--shape is given twice for '{}'", name);
  }
  return shapes;
}

/// The shape that `range` gives an input. It is for the build to say whether the model can take it.
std::vector<Axis> axes_of(const ShapeRange& range) {
  std::vector<Axis> axes;
  for (const int64_t size : range.opt) {
    const size_t i = axes.size();
    const bool varies = range.min->size() > i && range.max->size() > i && (*range.min)[i] != (*range.max)[i];
    axes.push_back({.symbol = varies ? "?" : "", .size = size});
  }
  return axes;
}

}  // namespace

std::optional<ShapeRange> parse_range(std::string_view text) {
  std::vector<Sizes> shapes(1);
  for (const char* next = text.begin();;) {
    const auto [end, error] = std::from_chars(next, text.end(), shapes.back().emplace_back());
    if (error != std::errc() || shapes.back().back() < 0) return std::nullopt;
    if (end == text.end()) break;
    if (*end != 'x' && *end != ':') return std::nullopt;
    if (*end == ':') shapes.emplace_back();
    next = end + 1;
  }
  if (shapes.size() == 1) return ShapeRange::fixed(shapes[0]);
  if (shapes.size() == 3) return ShapeRange{shapes[0], shapes[1], shapes[2]};
  return std::nullopt;
}

Model::Model(const ModelArguments& arguments)
    : options_(parse_options(arguments)),
      source_(open(arguments, options_)),
      inputs_(std::visit([](const auto& source) { return source.inputs(); }, source_)),
      shapes_(parse_shapes(arguments.shapes, inputs_)) {
  for (const auto& [name, range] : shapes_) {
    const auto input = std::ranges::find(inputs_, name, &TensorInfo::name);
    if (input == inputs_.end()) fail("--shape names '{}', but the inputs are {}", name, names_of(inputs_));
    input->shape = axes_of(range);
  }
  if (arguments.calibrate)
    options_.calibration = options_.frames ? samples_in(*arguments.calibrate, *options_.frames)
                                           : samples_in(*arguments.calibrate, recipe(arguments.recipe));
  if (arguments.calibrate_on_noise) options_.calibration = random_samples();
}

Metadata Model::metadata() const {
  return std::visit([](const auto& source) -> Metadata { return source.metadata(); }, source_);
}

ImageConverter Model::converter(const TensorInfo& input, const std::optional<ImageRecipe>& recipe) const {
  if (Metadata own = metadata(); own.contains(kFrameInputKey) && own[kFrameInputKey] == input.name)
    return [format = own[kFrameFormatKey]](const Tensor& image) { return as_frame(image, format); };
  if (!recipe) return {};
  return [input, recipe](const Tensor& image) { return image_input(image, *recipe, input); };
}

std::optional<ImageRecipe> Model::recipe(const RecipeArguments& arguments) const {
  std::optional<ImageRecipe> recipe;
  const Metadata own = metadata();
  if (own.contains(kFrameRecipeKey) && !arguments.empty())
    fail<UsageError>("the engine takes frames, and applies its own recipe: {}", own.at(kFrameRecipeKey));
  if (!arguments.preset.empty()) {
    recipe = ImageRecipe::parse(arguments.preset);
  } else if (own.contains(kImageRecipeKey)) {
    recipe = ImageRecipe::parse(own.at(kImageRecipeKey));
  }
  for (const auto& setting : arguments.settings) {
    if (!recipe) fail<UsageError>("--{} adjusts a recipe; add --preprocess torchvision, caffe or yolo", setting.first);
    parse_argument([&] { recipe->set(setting.first, setting.second); });
  }
  return recipe;
}

Engine Model::engine(Shapes shapes, Metadata metadata) const {
  BuildOptions options = options_;
  options.shapes = std::move(shapes);
  options.metadata = std::move(metadata);
  const bool untouched = !options.precision && !options.workspace && options.shapes.empty() &&
                         options.outputs.empty() && options.keep_fp32.empty() && !options.calibration &&
                         !options.tolerance && options.calibration_cache.empty() && options.metadata.empty() &&
                         !options.frames;
  if (is_engine() && untouched) return std::get<Engine>(source_);
  return std::visit([&](const auto& source) { return build(source, options); }, source_);
}

std::optional<GraphInfo> Model::imported_graph() const {
  if (is_engine()) return std::nullopt;
  BuildOptions options = options_;
  options.shapes = shapes_;
  return inspect(std::get<Network>(source_), options);
}

std::string names_of(const std::vector<TensorInfo>& tensors) {
  return join(tensors, ", ", [](const TensorInfo& tensor) { return "'" + tensor.name + "'"; });
}

}  // namespace burnish::cli
