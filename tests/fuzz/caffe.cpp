#include "support/harness.h"

/// The parts are a prototxt, and perhaps its caffemodel and a mean image.
void burnish::fuzz::test(std::string_view input) {
  auto parts = parts_of(input);
  ModelOptions options{.allow_random_weights = true};
  if (parts.contains(2)) options.weights = write_file("net.caffemodel", parts[2]);
  write_file("mean.binaryproto", parts[3]);
  build_and_run(Network::from_file(write_file("net.prototxt", parts[1]), options));
}
