// The commands and their arguments, as typed. Only main.cpp knows how they are parsed.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace burnish::cli {

struct RecipeArguments {
  std::string preset;
  /// Names and values for ImageRecipe::set.
  std::vector<std::pair<std::string, std::string>> settings;

  bool empty() const { return preset.empty() && settings.empty(); }
};

/// A model or an engine, and how to build or load it.
struct ModelArguments {
  std::filesystem::path path;
  std::optional<std::string> weights;
  /// Set by the commands that only time or show a model.
  bool allow_random_weights = false;
  std::string device = "auto";
  std::optional<std::string> precision;
  std::vector<std::string> operators, shapes, outputs, keep_fp32;
  std::optional<size_t> workspace;
  std::optional<double> time_budget;
  bool no_replan = false, discard_plans = false;
  std::optional<std::string> frames, frame_format, frame_input;
  RecipeArguments recipe;
  std::optional<std::string> calibrate, calibration_cache;
  std::string calibration_method = "auto";
  std::optional<double> tolerance;
  /// Set where an 8-bit engine is only timed.
  bool calibrate_on_noise = false;
};

struct BuildCommand {
  ModelArguments model;
  std::filesystem::path output;

  void execute() const;
};

struct RefitCommand {
  std::string engine, weights, output;
  std::string device = "auto";
  std::vector<std::string> operators;
  bool no_replan = false;

  void execute() const;
};

struct RunCommand {
  ModelArguments model;
  std::vector<std::string> inputs;
  std::optional<std::string> output, labels;
  std::optional<int> top;

  void execute() const;
};

struct BenchCommand {
  ModelArguments model{.allow_random_weights = true};
  double warmup = 0.5, duration = 2;
  std::optional<int> iterations;
  bool steps = false, json = false;

  void execute() const;
};

struct ProfileCommand {
  ModelArguments model{.allow_random_weights = true};
  std::optional<int> runs;
  std::optional<std::string> trace;
  bool json = false;

  void execute() const;
};

struct InspectCommand {
  ModelArguments model{.allow_random_weights = true};
  std::optional<std::string> html;
  bool json = false;

  void execute() const;
};

struct CompareCommand {
  std::filesystem::path model, engine;
  std::optional<std::string> weights;
  std::string device = "auto";
  std::vector<std::string> operators, inputs;
  RecipeArguments recipe;
  std::optional<double> tolerance;
  bool json = false;

  void execute() const;
};

struct PruneCommand {
  ModelArguments model{.device = "cpu"};
  std::string output, sparsity;
  double share = 0;

  void execute() const;
};

void list_devices();
/// It has trtexec's grammar, so it takes the words as they were typed.
void trtexec(const std::vector<std::string>& words);
/// Becomes the Python package's program for the commands that run on Ray. `words` starts with the command's name.
[[noreturn]] void hand_over_to_python(const std::vector<std::string>& words);

}  // namespace burnish::cli
