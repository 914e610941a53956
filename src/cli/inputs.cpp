#include "inputs.h"

#include <algorithm>

#include "burnish/npy.h"
#include "files.h"
#include "messages.h"

namespace burnish::cli {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool holds_image(const fs::path& path) {
  std::string start(8, '\0');
  open_for_reading(path).read(start.data(), std::ssize(start));
  if (is_image(start)) return true;
  if (start.starts_with("\x93NUMPY") || path.extension().string().starts_with(".np")) return false;
  fail("cannot read '{}': it is not a .npy, JPEG or PNG file", path.string());
}

std::vector<ImageFile> list_series(const Paths& paths) {
  std::vector<ImageFile> series;
  for (const fs::path path : paths) {
    if (fs::is_directory(path))
      for (const fs::path& image : find_images(path)) series.push_back({image, image.lexically_relative(path)});
    else
      series.push_back({path, path.filename()});
  }
  return series;
}

/// Each input's files, by the input's name.
std::map<std::string, Paths> assign_files(const std::vector<std::string>& arguments,
                                          const std::vector<TensorInfo>& inputs) {
  std::map<std::string, Paths> files;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    // Names and paths may both hold an equals sign, so the model's names decide.
    const auto input =
        std::ranges::find_if(inputs, [&](const auto& info) { return argument.starts_with(info.name + "="); });
    if (input != inputs.end()) {
      const bool is_new = files.emplace(input->name, Paths{argument.substr(input->name.size() + 1)}).second;
      if (!is_new) fail<UsageError>("--input is given twice for '{}'", input->name);
    } else if (const size_t equals = argument.find('=');
               equals != argument.npos && !std::filesystem::exists(argument)) {
      fail("--input {} is no file, and '{}' is not among the inputs: {}", argument, argument.substr(0, equals),
           names_of(inputs));
    } else {
      unnamed.push_back(argument);
    }
  }
  auto next = unnamed.begin();
  Paths* last = nullptr;
  for (const TensorInfo& input : inputs) {
    if (next != unnamed.end() && !files.contains(input.name)) last = &(files[input.name] = {*next++});
  }
  const auto gives_images = [](const std::string& path) { return fs::is_directory(path) || is_named_as_image(path); };
  for (; next != unnamed.end(); ++next) {
    if (!last || !gives_images(last->front()) || !gives_images(*next))
      fail<UsageError>("no input is left for {}; the inputs are {}", *next, names_of(inputs));
    last->push_back(*next);
  }
  return files;
}

}  // namespace

Inputs read_inputs(const std::vector<std::string>& arguments, const RecipeArguments& recipe, const Model& model) {
  Inputs inputs;
  const std::optional<ImageRecipe> chosen = model.recipe(recipe);
  const auto files = assign_files(arguments, model.inputs());
  bool any_image = false;
  for (const TensorInfo& input : model.inputs()) {
    if (!files.contains(input.name)) {
      fail<UsageError>("input '{0}' ({1}) has no file; add --input {0}=FILE", input.name, to_string(input));
    }
    const Paths& paths = files.at(input.name);
    const bool is_series = paths.size() > 1 || fs::is_directory(paths[0]);
    if (!is_series && !holds_image(paths[0])) {
      inputs.tensors[input.name] = read_npy(paths[0]);
      continue;
    }
    const ImageConverter convert = model.converter(input, chosen);
    if (is_series) {
      if (!inputs.series.empty())
        fail<UsageError>("only one input can take many images, not both '{}' and '{}'", inputs.series_input.name,
                         input.name);
      inputs.series = list_series(paths);
      inputs.series_input = input;
      inputs.series_converter = convert;
    }
    if (!convert) {
      fail<UsageError>("{} is an image, which needs --preprocess torchvision, caffe or yolo",
                       is_series ? inputs.series[0].path.string() : paths[0]);
    }
    if (!is_series) inputs.tensors[input.name] = convert(read_image(paths[0]));
    any_image = true;
  }
  if (!any_image && !recipe.empty() && !model.has_samples())
    fail<UsageError>("an image recipe is given, but no input is an image");
  return inputs;
}

}  // namespace burnish::cli
