#ifndef TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_
#define TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_

// TF_TString, the element of a string tensor. Clients compile its layout and its use of malloc into themselves.
//
// It takes 24 bytes. The low two bits of the first give its kind, and the size is stored above them. All zeros is the
// empty string. The layout is that of little-endian machines.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,   // The bytes are inside the struct.
  TF_TSTR_LARGE = 1,   // They come from malloc.
  TF_TSTR_OFFSET = 2,  // They are borrowed, at a distance from the struct.
  TF_TSTR_VIEW = 3,    // They are borrowed, at an address.
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

typedef struct TF_TString_Large {
  size_t size;
  size_t cap;
  char* ptr;
} TF_TString_Large;

typedef struct TF_TString_Offset {
  uint32_t size;
  uint32_t offset;
  uint32_t count;
} TF_TString_Offset;

typedef struct TF_TString_View {
  size_t size;
  const char* ptr;
} TF_TString_View;

typedef struct TF_TString_Raw {
  uint8_t raw[24];
} TF_TString_Raw;

enum { TF_TString_SmallCapacity = 22 };

typedef struct TF_TString_Small {
  uint8_t size;
  char str[TF_TString_SmallCapacity + 1];
} TF_TString_Small;

typedef struct TF_TString {
  union {
    TF_TString_Small smll;
    TF_TString_Large large;
    TF_TString_Offset offset;
    TF_TString_View view;
    TF_TString_Raw raw;
  } u;
} TF_TString;

static inline size_t TF_TString_ToActualSizeT(size_t size) { return size >> 2; }
static inline size_t TF_TString_ToInternalSizeT(size_t size, TF_TString_Type type) { return size << 2 | (size_t)type; }

static inline TF_TString_Type TF_TString_GetType(const TF_TString* str) {
  return (TF_TString_Type)(str->u.raw.raw[0] & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString* str) {
  const TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return TF_TString_ToActualSizeT(str->u.smll.size);
  return TF_TString_ToActualSizeT(type == TF_TSTR_OFFSET ? str->u.offset.size : str->u.large.size);
}

// 0 for a string that borrows its bytes.
static inline size_t TF_TString_GetCapacity(const TF_TString* str) {
  const TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return type == TF_TSTR_LARGE ? str->u.large.cap : 0;
}

static inline const char* TF_TString_GetDataPointer(const TF_TString* str) {
  const TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return str->u.smll.str;
  if (type == TF_TSTR_OFFSET) return (const char*)str + str->u.offset.offset;
  return type == TF_TSTR_LARGE ? str->u.large.ptr : str->u.view.ptr;
}

// Makes an empty string of raw memory.
static inline void TF_TString_Init(TF_TString* str) { memset(str, 0, sizeof *str); }

// Frees what the string owns. It may be called again.
static inline void TF_TString_Dealloc(TF_TString* str) {
  if (TF_TString_GetType(str) != TF_TSTR_LARGE) return;
  free(str->u.large.ptr);
  TF_TString_Init(str);
}

// Gives the string `size` bytes of its own with room for `capacity`, keeping those it had. Returns them, or null,
// changing nothing, when there is no memory.
static inline char* TF_TString_Rebuild(TF_TString* str, size_t size, size_t capacity) {
  const size_t old_size = TF_TString_GetSize(str);
  const size_t kept = old_size < size ? old_size : size;
  TF_TString fresh;
  char* bytes = fresh.u.smll.str;
  TF_TString_Init(&fresh);
  if (capacity <= TF_TString_SmallCapacity) {
    fresh.u.smll.size = (uint8_t)TF_TString_ToInternalSizeT(size, TF_TSTR_SMALL);
  } else {
    bytes = capacity <= SIZE_MAX / 8 ? (char*)malloc((capacity | 15) + 1) : NULL;
    if (bytes == NULL) return NULL;
    fresh.u.large.size = TF_TString_ToInternalSizeT(size, TF_TSTR_LARGE);
    fresh.u.large.cap = capacity | 15;
    fresh.u.large.ptr = bytes;
  }
  if (kept > 0) memcpy(bytes, TF_TString_GetDataPointer(str), kept);
  bytes[size] = '\0';
  TF_TString_Dealloc(str);
  *str = fresh;
  return capacity <= TF_TString_SmallCapacity ? str->u.smll.str : str->u.large.ptr;
}

// Returns the writable bytes, which end in a NUL, or null when there is no memory.
static inline char* TF_TString_ResizeUninitialized(TF_TString* str, size_t new_size) {
  if (TF_TString_GetType(str) != TF_TSTR_LARGE || new_size <= TF_TString_SmallCapacity || new_size > str->u.large.cap) {
    return TF_TString_Rebuild(str, new_size, new_size);
  }
  str->u.large.size = TF_TString_ToInternalSizeT(new_size, TF_TSTR_LARGE);
  str->u.large.ptr[new_size] = '\0';
  return str->u.large.ptr;
}

static inline char* TF_TString_Resize(TF_TString* str, size_t new_size, char fill) {
  const size_t old_size = TF_TString_GetSize(str);
  char* bytes = TF_TString_ResizeUninitialized(str, new_size);
  if (bytes != NULL && new_size > old_size) memset(bytes + old_size, fill, new_size - old_size);
  return bytes;
}

// Borrowed bytes are copied first.
static inline char* TF_TString_GetMutableDataPointer(TF_TString* str) {
  if (TF_TString_GetType(str) == TF_TSTR_LARGE) return str->u.large.ptr;
  return TF_TString_ResizeUninitialized(str, TF_TString_GetSize(str));
}

static inline void TF_TString_Reserve(TF_TString* str, size_t new_cap) {
  const size_t size = TF_TString_GetSize(str);
  if (new_cap > TF_TString_GetCapacity(str)) TF_TString_Rebuild(str, size, new_cap > size ? new_cap : size);
}

// At least doubles the capacity whenever it grows.
static inline void TF_TString_ReserveAmortized(TF_TString* str, size_t new_cap) {
  const size_t capacity = TF_TString_GetCapacity(str);
  if (new_cap > capacity) TF_TString_Reserve(str, new_cap > 2 * capacity ? new_cap : 2 * capacity);
}

// `src` must outlive the string.
static inline void TF_TString_AssignView(TF_TString* dst, const char* src, size_t size) {
  TF_TString_Dealloc(dst);
  dst->u.view.size = TF_TString_ToInternalSizeT(size, TF_TSTR_VIEW);
  dst->u.view.ptr = src;
}

// `src` may lie within the string itself.
static inline void TF_TString_Copy(TF_TString* dst, const char* src, size_t size) {
  TF_TString fresh;
  TF_TString_Init(&fresh);
  char* bytes = TF_TString_ResizeUninitialized(&fresh, size);
  if (bytes != NULL && size > 0) memcpy(bytes, src, size);
  TF_TString_Dealloc(dst);
  *dst = fresh;
}

// `src` must lie outside the string.
static inline void TF_TString_AppendN(TF_TString* dst, const char* src, size_t size) {
  const size_t old_size = TF_TString_GetSize(dst);
  if (size == 0) return;
  TF_TString_ReserveAmortized(dst, old_size + size);
  char* bytes = TF_TString_ResizeUninitialized(dst, old_size + size);
  if (bytes != NULL) memcpy(bytes + old_size, src, size);
}

static inline void TF_TString_Append(TF_TString* dst, const TF_TString* src) {
  const size_t old_size = TF_TString_GetSize(dst);
  const size_t size = TF_TString_GetSize(src);
  char* bytes = TF_TString_ResizeUninitialized(dst, old_size + size);
  if (bytes != NULL && size > 0) memcpy(bytes + old_size, TF_TString_GetDataPointer(src), size);
}

// Copies the bytes that `src` owns, and borrows those that it borrows.
static inline void TF_TString_Assign(TF_TString* dst, const TF_TString* src) {
  const TF_TString_Type type = TF_TString_GetType(src);
  if (type == TF_TSTR_SMALL || type == TF_TSTR_LARGE) {
    TF_TString_Copy(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
  } else {
    TF_TString_AssignView(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
  }
}

static inline void TF_TString_Move(TF_TString* dst, TF_TString* src) {
  if (dst == src) return;
  if (TF_TString_GetType(src) != TF_TSTR_LARGE) {
    TF_TString_Assign(dst, src);
    return;
  }
  TF_TString_Dealloc(dst);
  *dst = *src;
  TF_TString_Init(src);
}

#endif  // TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_
