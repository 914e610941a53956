#include "burnish/prune.h"

#include "commands.h"
#include "files.h"
#include "messages.h"
#include "model.h"

namespace burnish::cli {

void PruneCommand::execute() const {
  if (share == 0 && sparsity.empty()) fail<UsageError>("give --share, or --sparsity 2:4, or both");
  if (is_engine_file(model.path))
    fail<UsageError>("{} is an engine; prune the model that it was built from", model.path.string());
  check_can_write_result(output, model);
  const PruneOptions options{share, !sparsity.empty(), Model(model).samples(), progress_bar()};
  fmt::print("{}\n", to_string(prune(model.path, output, options)));
}

}  // namespace burnish::cli
