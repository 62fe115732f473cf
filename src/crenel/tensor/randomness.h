#pragma once

#include <cstdint>

namespace crenel {

/// What a random op does under `vmap`: raise, draw once for all samples, or draw for each.
enum class Randomness : uint8_t { Error, Same, Different };

}  // namespace crenel
