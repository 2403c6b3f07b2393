#include "runnel/tstring.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <ostream>
#include <utility>

namespace runnel {

static_assert(sizeof(tstring) == 24);

namespace {

void SetSmallSize(char* bytes, size_t size) {
  bytes[0] = static_cast<char>(size << 2);
  bytes[size + 1] = '\0';
}

}  // namespace

tstring& tstring::operator=(tstring&& other) noexcept {
  if (this == &other) return *this;
  clear();
  // An offset is relative to the string's own address, so it cannot move.
  if (other.type() == OFFSET) return assign_as_view(other.data(), other.size());
  std::swap(words_, other.words_);
  return *this;
}

void tstring::clear() noexcept {
  if (type() == LARGE) std::free(const_cast<char*>(data()));
  std::fill_n(words_, 3, 0);
}

char* tstring::mdata() {
  if (type() == OFFSET || type() == VIEW) resize_uninitialized(size());
  return const_cast<char*>(data());
}

void tstring::resize_uninitialized(size_t size) {
  if (size <= kSmallCapacity && type() == SMALL) {
    return SetSmallSize(reinterpret_cast<char*>(words_), size);
  }
  const bool fits = (type() == SMALL || type() == LARGE) && size <= capacity();
  if (!fits) {
    tstring grown;
    if (size > kSmallCapacity) {
      if (size >> 61 != 0) throw std::bad_alloc();
      // Doubling keeps repeated appends linear. One more byte holds the NUL.
      const size_t room = std::max(size, 2 * capacity()) | 15;
      void* bytes = std::malloc(room + 1);
      if (bytes == nullptr) throw std::bad_alloc();
      grown.words_[0] = LARGE;
      grown.words_[1] = room;
      std::memcpy(&grown.words_[2], &bytes, sizeof bytes);
    }
    std::copy_n(data(), std::min(size, this->size()), grown.mdata());
    std::swap(words_, grown.words_);
  }
  words_[0] = (type() == SMALL ? words_[0] & ~uint64_t{0xff} : uint64_t{LARGE}) | size << 2;
  mdata()[size] = '\0';
}

void tstring::resize(size_t size, char fill) {
  const size_t old_size = this->size();
  resize_uninitialized(size);
  if (size > old_size) std::fill(mdata() + old_size, mdata() + size, fill);
}

tstring& tstring::assign(const char* text, size_t size) {
  if (size <= kSmallCapacity && type() == SMALL) {
    char* bytes = reinterpret_cast<char*>(words_);
    // Splitting into bytes is common, and a call would cost more than the rest.
    if (size == 1) bytes[1] = *text;
    if (size > 1) std::memmove(bytes + 1, text, size);
    SetSmallSize(bytes, size);
    return *this;
  }
  // Built aside, since `text` may be part of this string.
  tstring copy;
  copy.resize_uninitialized(size);
  std::copy_n(text, size, copy.mdata());
  std::swap(words_, copy.words_);
  return *this;
}

tstring& tstring::assign_as_view(const char* text, size_t size) {
  clear();
  words_[0] = size << 2 | VIEW;
  std::memcpy(&words_[1], &text, sizeof text);
  return *this;
}

tstring& tstring::append(const char* text, size_t size) {
  const size_t old_size = this->size();
  const uintptr_t offset = reinterpret_cast<uintptr_t>(text) - reinterpret_cast<uintptr_t>(data());
  resize_uninitialized(old_size + size);
  std::copy_n(offset < old_size ? data() + offset : text, size, mdata() + old_size);
  return *this;
}

std::ostream& operator<<(std::ostream& out, const tstring& text) { return out << text.view(); }

}  // namespace runnel
