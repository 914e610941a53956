#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

struct Family {
  std::string title;
  std::vector<void (*)(Registry&)> files;
};

std::vector<Family> families() {
  return {
      {"Products", {register_products, register_einsum, register_determinant}},
      {"Convolution and pooling", {register_windows, register_transposed, register_deformable}},
      {"Resizing and sampling", {register_sampling}},
      {"Attention and sequences", {register_attention, register_sequences, register_stateful}},
      {"Normalisation", {register_normalizations}},
      {"Activation", {register_activations}},
      {"Elementwise", {register_elementwise}},
      {"Bits", {register_bits, register_packing}},
      {"Quantisation", {register_quantization, register_integer_products, register_gguf}},
      {"Reduction", {register_reductions, register_running}},
      {"Loss", {register_losses}},
      {"Indexing", {register_indexing}},
      {"Sizes from data", {register_selecting}},
      {"Layout", {register_movement, register_reshapes}},
      {"Signals", {register_signal}},
      {"Features", {register_features}},
      {"Constants", {register_constants}},
      {"Control flow", {register_control}},
  };
}

Registry converters_of(const Family& family) {
  Registry registry;
  for (const auto add : family.files) add(registry);
  return registry;
}

}  // namespace

const Converter* find_converter(const std::string& name) {
  static const Registry registry = [] {
    Registry all;
    for (const Family& family : families()) all.merge(converters_of(family));
    return all;
  }();
  const auto found = registry.find(name);
  return found == registry.end() ? nullptr : &found->second;
}

std::string support_table() {
  std::string table = "| Family | Operators |\n|---|---|\n";
  for (const Family& family : families()) {
    table += "| " + family.title + " |";
    for (const auto& [name, converter] : converters_of(family)) table += " `" + name + "`";
    table += " |\n";
  }
  return table;
}

}  // namespace burnish::onnx
