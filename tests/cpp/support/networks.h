// Whole networks with seeded weights, for tests that need no model file.
#pragma once

#include <array>
#include <string_view>

#include "ir/graph.h"

namespace burnish::testing {

inline constexpr std::array<std::string_view, 8> kNetworks = {
    "lenet", "alexnet", "vgg16", "resnet18", "resnet50", "resnet152", "mobilenet_v2", "efficientnet_b0"};

/// As a network's batch size, stands for the symbol "batch".
inline constexpr int64_t kAnyBatch = -1;
/// As the size of an image along axis i, stands for the symbol "size<i>"; and as a number of tokens, for "tokens".
inline constexpr int64_t kAnySize = -2;

/// One of `kNetworks`, with torchvision's architecture and layer names, unoptimised and spelled as an importer would.
/// It takes "input" of `input_shape`, [N, C, H, W], and gives "output", [N, 1000] ([N, 10] for LeNet).
ir::Graph network(std::string_view name, Sizes input_shape);

/// A transformer as the passes leave it. "bert_base" takes "input_ids" and "attention_mask", [N, tokens] of i64, and
/// gives "last_hidden_state" and "pooler_output". "vit_b16" takes "input", [N, 3, 224, 224], and gives "output", [N,
/// 1000].
ir::Graph transformer(std::string_view name, int64_t batch, int layers = 12, int64_t tokens = 128);

}  // namespace burnish::testing
