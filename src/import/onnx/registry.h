// The operators that can be imported. To add one, give it a converter in its family's file under ops/.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "import/onnx/context.h"

namespace burnish::onnx {

/// Adds a node's work to the graph, and returns its first output. It need not name the node in errors.
using Converter = std::function<Value(NodeContext&)>;
using Registry = std::map<std::string, Converter>;

void register_activations(Registry& registry);
void register_attention(Registry& registry);
void register_bits(Registry& registry);
void register_constants(Registry& registry);
void register_control(Registry& registry);
void register_deformable(Registry& registry);
void register_determinant(Registry& registry);
void register_einsum(Registry& registry);
void register_elementwise(Registry& registry);
void register_features(Registry& registry);
void register_gguf(Registry& registry);
void register_indexing(Registry& registry);
void register_integer_products(Registry& registry);
void register_losses(Registry& registry);
void register_movement(Registry& registry);
void register_normalizations(Registry& registry);
void register_packing(Registry& registry);
void register_products(Registry& registry);
void register_quantization(Registry& registry);
void register_reductions(Registry& registry);
void register_reshapes(Registry& registry);
void register_running(Registry& registry);
void register_sampling(Registry& registry);
void register_selecting(Registry& registry);
void register_sequences(Registry& registry);
void register_signal(Registry& registry);
void register_stateful(Registry& registry);
void register_transposed(Registry& registry);
void register_windows(Registry& registry);

/// Null if there is none.
const Converter* find_converter(const std::string& name);

/// The manual's table of operators by family, in Markdown.
std::string support_table();

}  // namespace burnish::onnx
