#include <algorithm>
#include <set>

#include "classes.h"
#include "commands.h"
#include "inputs.h"
#include "messages.h"
#include "outputs.h"

namespace burnish::cli {
namespace {

/// The shapes to build a model for: those of --shape, and otherwise those of the inputs at hand. Those are only
/// examples if later inputs `may_differ`.
Shapes shapes_for(const Model& model, const NamedTensors& inputs, bool may_differ) {
  Shapes shapes = model.shapes();
  if (model.is_engine()) return shapes;
  for (const TensorInfo& input : model.inputs()) {
    const Tensor& tensor = inputs.at(input.name);
    // The engine would say so too, but only after a build.
    if (tensor.dtype() != input.dtype) {
      fail("input '{}' must be {}, but its file holds {}", input.name, to_string(input.dtype),
           to_string(tensor.dtype()));
    }
    // A fixed shape would override the sizes that the model declares, where an example that differs is refused.
    const bool fits = std::ranges::equal(input.shape, tensor.shape(), [](const Axis& axis, int64_t size) {
      return axis.is_dynamic() || axis.size == size;
    });
    shapes.emplace(input.name,
                   fits && !may_differ ? ShapeRange::fixed(tensor.shape()) : ShapeRange::example(tensor.shape()));
  }
  return shapes;
}

Outputs run_once(const Engine& engine, const NamedTensors& tensors) {
  // Choosing outputs may have dropped inputs that they do not need.
  std::vector<Tensor> arguments;
  for (const TensorInfo& info : engine.inputs()) arguments.push_back(tensors.at(info.name));
  Outputs results;
  for (const Tensor& result : Context(engine).run(arguments))
    results.emplace_back(engine.outputs()[results.size()].name, result);
  return results;
}

void check_can_save_series(const std::filesystem::path& target, const std::vector<ImageFile>& series) {
  if (target.extension() == ".npy") fail<UsageError>("a .npy file holds one array; give a .npz file or a folder");
  std::set<std::filesystem::path> names;
  for (const ImageFile& image : series) {
    if (!names.insert(image.name).second) {
      fail<UsageError>("two images are named {}, so their outputs would clash; give a folder that holds both",
                       image.name.string());
    }
  }
}

using Printer = std::function<void(const Outputs& results, std::string_view prefix)>;

/// An image that cannot be read does not stop the rest, but the command fails in the end.
void run_series(const Model& source, Inputs inputs, const std::optional<std::filesystem::path>& output,
                const Printer& print) {
  if (output) check_can_save_series(*output, inputs.series);
  const bool to_archive = output && output->extension() == ".npz";
  std::optional<Engine> engine;
  Outputs archive;
  size_t unread = 0;
  for (const auto& [path, name] : inputs.series) {
    Tensor image;
    try {
      image = read_image(path);
    } catch (const Error& error) {
      note("{}", error.what());
      ++unread;
      continue;
    }
    inputs.tensors[inputs.series_input.name] = inputs.series_converter(image);
    if (!engine) engine = source.engine(shapes_for(source, inputs.tensors, true));
    const Outputs results = run_once(*engine, inputs.tensors);
    if (to_archive) {
      for (const auto& [key, tensor] : results) archive.emplace_back(name.string() + "/" + key, tensor);
    } else if (output) {
      save_outputs(results, *output / name);
    }
    print(results, path.string() + ": ");
  }
  if (!archive.empty()) save_outputs(archive, *output);
  if (unread > 0) fail("{} of the {} images could not be read", unread, inputs.series.size());
}

}  // namespace

void RunCommand::execute() const {
  if (output) check_can_save(*output);
  const auto names = labels ? std::optional<Labels>(*labels) : std::nullopt;
  const Printer print = [&](const Outputs& results, std::string_view prefix) {
    top || names ? print_best_classes(results, top.value_or(5), names, prefix) : print_outputs(results, prefix);
  };
  const Model source(model);
  const Inputs given = read_inputs(inputs, model.recipe, source);
  if (!given.series.empty()) return run_series(source, given, output, print);

  const Outputs results = run_once(source.engine(shapes_for(source, given.tensors, false)), given.tensors);
  if (output) save_outputs(results, *output);
  print(results, "");
}

}  // namespace burnish::cli
