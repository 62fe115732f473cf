#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

namespace crenel {

/// A vector that keeps its first `N` elements inline. Sizes and indices are signed, like dims.
template <class T, int N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `{}` would zero the inline buffer
  explicit SmallVector(int64_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) {
    if (!copy_bytes(other)) append(other.begin(), other.end());
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](int64_t index) { return data_[index]; }
  const T& operator[](int64_t index) const { return data_[index]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T item) {
    if (size_ == capacity_) reserve(size_ + 1);
    std::construct_at(data_ + size_++, std::move(item));
  }
  void pop_back() { std::destroy_at(data_ + --size_); }
  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }

  template <std::forward_iterator Iterator>
  void append(Iterator first, Iterator last) {
    reserve(size_ + std::distance(first, last));
    for (; first != last; ++first) std::construct_at(data_ + size_++, *first);
  }
  void append(const SmallVector& other) { append(other.begin(), other.end()); }

  void insert(int64_t index, T item) {
    push_back(std::move(item));
    for (int64_t i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase(int64_t index) {
    std::move(begin() + index + 1, end(), begin() + index);
    pop_back();
  }
  void resize(int64_t count, const T& value = T()) {
    while (size_ > count) pop_back();
    reserve(count);
    while (size_ < count) std::construct_at(data_ + size_++, value);
  }
  void reserve(int64_t count) {
    if (count > capacity_) grow(std::max<int64_t>(count, 2 * capacity_));
  }

  /// A copy of elements [first, last).
  SmallVector slice(int64_t first, int64_t last) const { return {begin() + first, begin() + last}; }
  SmallVector slice(int64_t first) const { return slice(first, size_); }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (int64_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_); }
  bool is_inline() const { return capacity_ == N; }

  // A copy of fixed size is a few vector moves, where a loop over the elements is a call.
  bool copy_bytes(const SmallVector& other) {
    if (!std::is_trivially_copyable_v<T> || !other.is_inline()) return false;
    std::memcpy(inline_, other.inline_, sizeof(inline_));
    size_ = other.size_;
    return true;
  }

  void take(SmallVector& other) {
    if (!other.is_inline()) {
      data_ = std::exchange(other.data_, other.inline_data());
      capacity_ = std::exchange(other.capacity_, N);
      size_ = std::exchange(other.size_, 0);
    } else if (!copy_bytes(other)) {
      std::uninitialized_move(other.begin(), other.end(), data_);
      size_ = other.size_;
      other.clear();
    }
  }

  void release() {
    clear();
    if (is_inline()) return;
    std::allocator<T>().deallocate(data_, capacity_);
    data_ = inline_data();
    capacity_ = N;
  }

  [[gnu::noinline]] void grow(int64_t capacity) {
    T* larger = std::allocator<T>().allocate(capacity);
    const int64_t count = size_;
    std::uninitialized_move(begin(), end(), larger);
    release();
    data_ = larger;
    size_ = count;
    capacity_ = capacity;
  }

  T* data_ = inline_data();
  int64_t size_ = 0;
  int64_t capacity_ = N;
  alignas(T) std::byte inline_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

}  // namespace crenel
