#include "support/harness.h"

/// The model lies in a file, so that it can name external data, of which there is some beside it.
void burnish::fuzz::test(std::string_view input) {
  static const auto data = write_file("data", std::string(64, '\1'));
  build_and_run(Network::from_file(write_file("model.onnx", input)));
}
