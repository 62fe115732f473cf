#include "crenel/core/storage.h"

#include "crenel/core/allocator.h"

namespace crenel {

Ref<Storage> Storage::allocate(int64_t bytes, Device device) {
  Ref<Storage> storage(new Storage);
  if (bytes > static_cast<int64_t>(sizeof(small_))) {
    void* block = allocate_host(bytes);
    if (block == nullptr) return nullptr;
    storage->data_ = static_cast<std::byte*>(block);
  }
  storage->bytes_ = bytes;
  storage->device_ = device;
  return storage;
}

Ref<Storage> Storage::borrow(void* data, int64_t bytes, Ref<RefCounted> owner, bool writable) {
  Ref<Storage> storage(new Storage);
  storage->data_ = static_cast<std::byte*>(data);
  storage->bytes_ = bytes;
  storage->owner_ = std::move(owner);
  storage->writable_ = writable;
  return storage;
}

Storage::~Storage() {
  if (!borrowed() && data_ != small_) free_host(data_, bytes_);
}

}  // namespace crenel
