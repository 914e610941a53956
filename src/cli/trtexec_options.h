// trtexec's flags, as Burnish's own options.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model.h"

namespace burnish::cli {

struct TrtexecOptions {
  ModelArguments model;
  bool loads_engine = false;
  /// Whether 8 bits were asked for only by --best.
  bool may_widen = false;
  /// The shapes to time, where they are not those that the engine is tuned for.
  Shapes shapes;
  /// Files, by the input's name.
  std::map<std::string, std::string> input_files;
  std::optional<std::string> save_engine, timing_file, export_profile, export_times;

  double warm_up_seconds = 0.2, seconds = 3;
  size_t iterations = 10;
  bool transfers = true, dump_output = false, dump_profile = false, skip_inference = false, verbose = false;
};

/// Says on standard error what has no meaning here.
TrtexecOptions parse_trtexec(const std::vector<std::string>& words);
std::string trtexec_help();

}  // namespace burnish::cli
