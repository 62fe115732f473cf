#pragma once

#include <optional>
#include <vector>

#include "crenel/core/function_ref.h"
#include "crenel/tensor/value.h"

namespace crenel {

/// A stretch of a computation whose nodes keep no arrays for backward. The first rule that needs
/// one runs the stretch again, and the arrays are matched by the order in which they were kept.
class Recomputation : public RefCounted {
 public:
  /// Runs the stretch for the first time.
  void run_without_keeping(FunctionRef<void()> stretch);

  /// What a node should hold in place of `value`: itself, or a stand-in without the array.
  struct StandIn {
    ValueRef value;
    Ref<Recomputation> source;
    int64_t index = 0;
  };
  static StandIn intercept(ValueRef value);

  /// Tells the run in progress, if any, of a new node. Two runs must make the same graph.
  static void observe(const Node& node);

  /// The value that `stand_in` stands for. Each can be fetched once per run.
  ValueRef fetch(const Value& stand_in, int64_t index);

 protected:
  /// Runs the same ops on the same inputs, with the same random numbers.
  virtual void run_again() = 0;

 private:
  void run(FunctionRef<void()> stretch, bool collects);

  uint64_t first_sequence_ = 0;  // Older nodes are not part of the stretch.
  uint64_t fingerprint_ = 0;     // Of the graph that the latest run made.
  std::optional<uint64_t> first_fingerprint_;
  int64_t dropped_ = 0;
  std::vector<Array> collected_;
};

}  // namespace crenel
