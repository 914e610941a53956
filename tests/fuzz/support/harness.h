// What the fuzzers share. A reader may throw an Error. Any other exception, a sanitizer's report or a hang is a
// finding.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "burnish/engine.h"

namespace burnish::fuzz {

/// Each fuzzer defines this.
void test(std::string_view input);

/// Gives the path of a file in a folder of this process's own.
std::filesystem::path write_file(std::string_view name, std::string_view bytes);

/// An input of several files is a protobuf message with a field for each, so that one mutator serves every format.
std::map<int, std::string> parts_of(std::string_view input);

/// Gives what `make` does, or throws if planning it would take much memory, as a valid model's large tensors may.
Engine plan_if_small(const std::function<Engine()>& make);
/// Runs the engine on the CPU, if that would be quick.
void run_if_small(const Engine& engine);
/// Builds the network, checks that its engine can be saved and loaded, and runs it.
void build_and_run(const Network& network);

}  // namespace burnish::fuzz
