#pragma once

#include "casters.h"

namespace crenel::python {

/// A Python object that a graph holds. Any thread may let go of it.
class HeldObject {
 public:
  explicit HeldObject(nb::object object) : object_(std::move(object)) {}
  HeldObject(const HeldObject&) = delete;
  HeldObject& operator=(const HeldObject&) = delete;
  ~HeldObject() { clear(); }

  /// Null once cleared.
  nb::handle object() const { return object_; }

  void clear() {
    const nb::handle released = object_.release();
    if (const nb::gil_scoped_acquire gil; gil) released.dec_ref();
  }

 private:
  nb::object object_;
};

}  // namespace crenel::python
