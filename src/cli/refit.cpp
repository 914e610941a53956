#include "burnish/refit.h"

#include "burnish/operators.h"
#include "commands.h"
#include "files.h"
#include "messages.h"

namespace burnish::cli {

void RefitCommand::execute() const {
  check_can_write_result(output, {.weights = weights});
  const Stopwatch stopwatch;
  LoadOptions options{.replan = !no_replan, .progress = progress_bar()};
  parse_argument([&] { options.device = parse_device(device); });
  for (const std::string& library : operators) load_operators(library);
  const Weights given = read_weights(weights);
  const Engine result =
      refit(Engine::load(engine, options), given, {.replan = options.replan, .progress = options.progress});
  result.save(output);
  fmt::print("{}: {} weights replaced in {:.1f} s\n", output, required_weights(result).size(), stopwatch.seconds());
}

}  // namespace burnish::cli
