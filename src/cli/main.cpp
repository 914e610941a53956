// The command line's grammar and exit codes. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "burnish/burnish.h"
#include "commands.h"
#include "messages.h"

namespace burnish::cli {
namespace {

enum ExitCode { kDone = 0, kFailed = 1, kWrongUsage = 2 };

/// The Python package has their grammar.
constexpr std::pair<const char*, const char*> kRayCommands[] = {
    {"serve", "Serve engines over HTTP, with the Open Inference Protocol"},
    {"batch", "Run an engine on every file in a folder, over many GPUs or machines"},
    {"node", "Make this machine a node of a cluster, for serve and batch"}};

CLI::Validator at_least_one() { return CLI::Range(1, 1'000'000'000).description(""); }
CLI::Validator seconds() { return CLI::Range(0.0, 86'400.0).description(""); }

// CLI11 would wrap a negative size round to a huge one. Of two transforms, the later runs first.
CLI::Validator without_sign() {
  return {[](const std::string& text) { return text.starts_with('-') ? "cannot be negative" : ""; }, ""};
}

CLI::Option* add_operators_option(CLI::App& app, std::vector<std::string>& libraries) {
  return app.add_option("--operators", libraries, "A shared library of custom operators")
      ->type_name("LIBRARY")
      ->allow_extra_args(false);
}

void add_model_options(CLI::App& app, ModelArguments& model) {
  app.add_option_function<std::string>(
         "MODEL", [&](const std::string& path) { model.path = path; }, "An ONNX model, a Caffe .prototxt or an engine")
      ->required()
      ->type_name("FILE");
  const auto add = [&](const char* name, auto& variable, const char* type, const char* help) {
    return app.add_option(name, variable, help)->type_name(type)->allow_extra_args(false)->group("Building");
  };
  add("--weights", model.weights, "FILE", "A .caffemodel, or a .wts file that replaces the model's weights");
  add_operators_option(app, model.operators)->group("Building");
  add("--device", model.device, "auto|cpu|cuda[:N]", "Where to run; auto is the first GPU, or else the CPU");
  add("--precision", model.precision, "fp32|tf32|fp16|bf16|int8|fp8|auto",
      "The narrowest type to compute in; by default the model's own");
  add("--shape", model.shapes, "NAME=SHAPE", "An input's shape, such as 1x3x224x224, or its range, MIN:OPT:MAX");
  add("--outputs", model.outputs, "NAME,...", "Any named tensors, in place of the model's outputs")->delimiter(',');
  add("--keep-fp32", model.keep_fp32, "GLOB", "Layers that stay in FP32");
  add("--calibrate", model.calibrate, "DIR", "Real inputs, for int8, fp8, auto and fp16: images or .npy files");
  add("--tolerance", model.tolerance, "E", "The relative error allowed: 0.01 for auto, 0.15 for int8 and fp8; or inf");
  add("--calibration-method", model.calibration_method, "NAME",
      "minmax, percentile, entropy, mse, or auto for the best");
  add("--calibration-cache", model.calibration_cache, "FILE",
      "Keeps what calibrating finds, and then replaces the samples");
  add("--workspace", model.workspace, "BYTES", "The most scratch memory for one step, such as 256M")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->transform(without_sign());
  add("--time-budget", model.time_budget, "SECONDS", "Stop tuning in time for the build to end by then")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_flag("--no-replan", model.no_replan, "Fail if the engine has no plan for this device")->group("Building");
  app.add_flag("--discard-plans", model.discard_plans, "Drop an engine's saved GPU code, and plan it again")
      ->excludes("--no-replan")
      ->group("Building");
}

void add_recipe_options(CLI::App& app, RecipeArguments& recipe) {
  app.add_option("--preprocess", recipe.preset, "How an image becomes an input; the options below adjust it")
      ->check(CLI::IsMember({"torchvision", "caffe", "yolo"}).description(""))
      ->type_name("torchvision|caffe|yolo")
      ->group("Images");
  // CLI11 calls these in the order of definition, so --letterbox always sees the size from --resize.
  const auto add = [&](const std::string& name, const char* type, const char* help) {
    const auto record = [&recipe, name](const std::string& value) { recipe.settings.emplace_back(name, value); };
    return app.add_option_function<std::string>("--" + name, record, help)->type_name(type)->group("Images");
  };
  const auto add_flag = [&](const std::string& name, const char* help) {
    const auto record = [&recipe, name] { recipe.settings.emplace_back(name, ""); };
    return app.add_flag_callback("--" + name, record, help)->group("Images");
  };
  add("resize", "N|HxW", "Scale the short side to N, or stretch to HxW");
  add("letterbox", "[N|HxW]", "Keep the proportions, and pad with grey")->expected(0, 1);
  add("crop", "N|HxW", "Keep the centre; by default, the size of the model's input");
  auto* bgr = add_flag("bgr", "Blue first");
  add_flag("rgb", "Red first")->excludes(bgr);
  add("scale", "X", "A value is (pixel * scale - mean) / std, with pixels in 0-255");
  add("mean", "X[,X,X]", "In the model's channel order");
  add("std", "X[,X,X]", "In the model's channel order");
}

void add_frame_options(CLI::App& app, ModelArguments& model) {
  const auto add = [&](const char* name, auto& variable, const char* type, const char* help) {
    return app.add_option(name, variable, help)->type_name(type)->group("Video");
  };
  auto* frames = add("--frames", model.frames, "HxW|MIN:OPT:MAX|any", "Compile the recipe in, and take 8-bit frames");
  add("--frame-format", model.frame_format, "rgb|bgr|rgba|bgra", "A pixel's bytes; by default rgb")->needs(frames);
  add("--frame-input", model.frame_input, "NAME", "Which input takes them, if there are several")->needs(frames);
}

/// For a command whose only images are those that it calibrates on.
void add_calibration_recipe(CLI::App& app, ModelArguments& model) {
  add_recipe_options(app, model.recipe);
  for (CLI::Option* option : app.get_options([](CLI::Option* each) { return each->get_group() == "Images"; }))
    option->needs("--calibrate");
}

void add_build(CLI::App& parent, BuildCommand& command) {
  CLI::App& app = *parent.add_subcommand("build", "Optimise a model into an engine, or add this device's plan to one");
  add_model_options(app, command.model);
  app.add_option_function<std::string>(
         "-o,--output", [&](const std::string& path) { command.output = path; }, "The engine file to write")
      ->required()
      ->type_name("ENGINE");
  add_recipe_options(app, command.model.recipe);
  add_frame_options(app, command.model);
  app.callback([&] { command.execute(); });
}

void add_refit(CLI::App& parent, RefitCommand& command) {
  CLI::App& app = *parent.add_subcommand("refit", "Give an engine new weights, and keep its tuning");
  app.add_option("ENGINE", command.engine, "The engine to start from")->required()->type_name("FILE");
  app.add_option("--weights", command.weights, "A .wts file, a .caffemodel, or an ONNX model to take them from")
      ->required()
      ->type_name("FILE");
  app.add_option("-o,--output", command.output, "The engine file to write")->required()->type_name("ENGINE");
  add_operators_option(app, command.operators);
  app.add_option("--device", command.device, "The device whose plan is checked")->type_name("auto|cpu|cuda[:N]");
  app.add_flag("--no-replan", command.no_replan, "Fail rather than tune anything");
  app.callback([&] { command.execute(); });
}

void add_run(CLI::App& parent, RunCommand& command) {
  CLI::App& app = *parent.add_subcommand("run", "Run a model or an engine on arrays or images");
  add_model_options(app, command.model);
  app.add_option("-i,--input", command.inputs,
                 "A .npy, JPEG or PNG file for each input; or many images, or folders of them")
      ->type_name("[NAME=]FILE");
  app.add_option("-o,--output", command.output, "Where to save the outputs")->type_name("FILE.npz|FILE.npy|DIR");
  app.add_option("--top", command.top, "Print the K best classes")->check(at_least_one())->type_name("K");
  app.add_option("--labels", command.labels, "The classes' names, one a line; implies --top 5")->type_name("FILE");
  add_recipe_options(app, command.model.recipe);
  app.callback([&] { command.execute(); });
}

void add_bench(CLI::App& parent, BenchCommand& command) {
  CLI::App& app = *parent.add_subcommand("bench", "Measure latency, throughput and memory, on random inputs");
  add_model_options(app, command.model);
  add_calibration_recipe(app, command.model);
  app.add_option("--warmup", command.warmup, "How long to run before timing")
      ->check(seconds())
      ->type_name("SECONDS")
      ->capture_default_str();
  auto* duration = app.add_option("--duration", command.duration, "How long to time, for at least 10 calls")
                       ->check(seconds())
                       ->type_name("SECONDS")
                       ->capture_default_str();
  app.add_option("--iterations", command.iterations, "Time exactly N calls")
      ->check(at_least_one())
      ->type_name("N")
      ->excludes(duration);
  app.add_flag("--steps", command.steps, "Also give each step's time, tactic and layers");
  app.add_flag("--json", command.json, "Print JSON");
  app.callback([&] { command.execute(); });
}

void add_profile(CLI::App& parent, ProfileCommand& command) {
  CLI::App& app = *parent.add_subcommand("profile", "Time each step, and compare it with the device's limits");
  add_model_options(app, command.model);
  add_calibration_recipe(app, command.model);
  app.add_option("--runs", command.runs, "Take medians over N runs; by default 5 to 50")
      ->check(at_least_one())
      ->type_name("N");
  app.add_flag("--json", command.json, "Print JSON");
  app.add_option("--trace", command.trace, "Write a trace for Perfetto or chrome://tracing")->type_name("FILE");
  app.callback([&] { command.execute(); });
}

void add_inspect(CLI::App& parent, InspectCommand& command) {
  CLI::App& app = *parent.add_subcommand("inspect", "Show the graph, with its shapes, precisions and times");
  add_model_options(app, command.model);
  add_calibration_recipe(app, command.model);
  app.add_flag("--json", command.json, "Print JSON");
  app.add_option("--html", command.html, "Write a page with the graph before and after optimising")->type_name("FILE");
  app.callback([&] { command.execute(); });
}

void add_compare(CLI::App& parent, CompareCommand& command) {
  CLI::App& app = *parent.add_subcommand("compare", "Give an engine's error by layer, against its model in FP32");
  app.add_option_function<std::string>(
         "MODEL", [&](const std::string& path) { command.model = path; }, "The model")
      ->required()
      ->type_name("FILE");
  app.add_option_function<std::string>(
         "ENGINE", [&](const std::string& path) { command.engine = path; }, "An engine that was built from it")
      ->required()
      ->type_name("FILE");
  app.add_option("--weights", command.weights, "The model's weights, as for build")->type_name("FILE");
  add_operators_option(app, command.operators);
  app.add_option("--device", command.device, "Where to run both")->type_name("auto|cpu|cuda[:N]");
  app.add_option("-i,--input", command.inputs, "As for run; by default, random")->type_name("[NAME=]FILE");
  app.add_option("--tolerance", command.tolerance, "The relative error allowed in each output; by default the engine's")
      ->type_name("E");
  app.add_flag("--json", command.json, "Print JSON");
  add_recipe_options(app, command.recipe);
  app.callback([&] { command.execute(); });
}

void add_prune(CLI::App& parent, PruneCommand& command) {
  CLI::App& app = *parent.add_subcommand("prune", "Remove channels or weights from an ONNX model, and fit the rest");
  app.add_option_function<std::string>(
         "MODEL", [&](const std::string& path) { command.model.path = path; }, "An ONNX model")
      ->required()
      ->type_name("FILE");
  app.add_option("-o,--output", command.output, "The ONNX model to write")->required()->type_name("MODEL");
  app.add_option("--calibrate", command.model.calibrate, "Real inputs of one size: images or .npy files")
      ->required()
      ->type_name("DIR");
  add_operators_option(app, command.model.operators);
  app.add_option("--share", command.share, "The part of the arithmetic to remove, such as 0.3")
      ->check(CLI::Range(0.0, 1.0).description(""))
      ->type_name("X");
  app.add_option("--sparsity", command.sparsity, "Zero two of every four weights")
      ->check(CLI::IsMember({"2:4"}).description(""))
      ->type_name("2:4");
  add_recipe_options(app, command.model.recipe);
  app.callback([&] { command.execute(); });
}

void parse_and_execute(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "trtexec") return trtexec({argv + 2, argv + argc});
  for (const auto& [name, help] : kRayCommands) {
    if (argc > 1 && std::string_view(argv[1]) == name) hand_over_to_python({argv + 1, argv + argc});
  }

  CLI::App app("Burnish turns a trained network into a tuned engine, and runs it.", "burnish");
  app.set_version_flag("--version", fmt::format("burnish {}", version()));
  app.get_formatter()->column_width(40);
  app.require_subcommand(0, 1);

  BuildCommand build;
  RefitCommand refit;
  RunCommand run;
  BenchCommand bench;
  ProfileCommand profile;
  InspectCommand inspect;
  CompareCommand compare;
  PruneCommand prune;
  add_build(app, build);
  add_refit(app, refit);
  add_run(app, run);
  add_bench(app, bench);
  add_profile(app, profile);
  add_inspect(app, inspect);
  add_compare(app, compare);
  add_prune(app, prune);
  app.add_subcommand("devices", "List this machine's devices and their precisions")->callback(list_devices);
  app.add_subcommand("trtexec", "Build and time an engine, with trtexec's flags");
  for (const auto& [name, help] : kRayCommands) app.add_subcommand(name, help);

  // An empty word usually comes from an unset variable, and CLI11 would take it for an option that was left out.
  for (int i = 1; i < argc; ++i) {
    if (*argv[i] == '\0') fail<UsageError>("the argument after '{}' is empty", argv[i - 1]);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return;
  } catch (const CLI::ParseError& error) {
    if (run.model.path.empty() && run.inputs.size() > 1 && error.get_name() == "RequiredError") {
      fail<UsageError>("MODEL is required; put it before --input, which takes every file that follows");
    }
    const auto chosen = app.get_subcommands();
    fail<UsageError>("{}; see 'burnish {}--help'", error.what(), chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  if (app.get_subcommands().empty()) throw UsageError("a command is needed\n\n" + app.help());
}

int report(const char* message, ExitCode code) {
  std::fprintf(stderr, "burnish: error: %s\n", message);
  return code;
}

}  // namespace
}  // namespace burnish::cli

int main(int argc, char** argv) {
  using namespace burnish::cli;
  try {
    parse_and_execute(argc, argv);
    if (std::fflush(stdout) != 0) fail("cannot write the results: {}", std::strerror(errno));
    return kDone;
  } catch (const UsageError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailed);
  } catch (const std::exception& error) {
    return report(error.what(), kFailed);
  }
}
