// The mark that the checks keep for each byte, and the quick test of an access against it.
//
// An edge's bounds, direction and starting state are settled once, when its vertex starts, by
// marking its bytes. All other bytes have the mark 0. So a legal access is known by its marks
// alone. This file only ever accepts an access; the rest go to checks.hpp, which decides them.
#pragma once

#include <stdint.h>
#include <string.h>

enum Mark : uint8_t {
  WORKER = 0x0f,    // counting from one: the worker that wrote it, or else the first to read it
  WRITTEN = 0x10,   // by that worker
  SHARED = 0x20,    // any worker may read it, and none needs to leave a mark
  UNCLAIMED = 0x40, // any worker may write it
  GIVEN = 0x80,     // an unclaimed byte that has a value
};
constexpr uint64_t EACH_BYTE = 0x0101010101010101;

// An address is watched if `address & mask` is `space`, and its mark then lies `distance` further.
// `reader` and `writer` hold the running worker's marks, in every byte.
static struct {
  uint64_t space = 1, mask, distance, reader, writer;
} watch;

inline bool watched(uint64_t address, uint64_t alignment) {
  return (address & (watch.mask | (alignment - 1))) == watch.space;
}

inline uint8_t *marksOf(uint64_t address) {
  return reinterpret_cast<uint8_t *>(address + watch.distance);
}

// The IPU stores whole words, so a store of half a word rewrites the other half.
inline bool ownsWord(uint64_t address) {
  const uint16_t other = *reinterpret_cast<uint16_t *>(marksOf(address ^ 2));
  return !(other & WRITTEN * EACH_BYTE) || other == uint16_t(watch.writer);
}

// Accepts and records an aligned access of 2, 4 or 8 bytes, or returns false and changes nothing.
template <typename Marks, bool Write> inline bool accept(const char *pointer) {
  constexpr Marks EACH = Marks(EACH_BYTE);
  const uint64_t address = uint64_t(pointer);
  if (!watched(address, sizeof(Marks)))
    return false;
  Marks &marks = *reinterpret_cast<Marks *>(marksOf(address));
  const Marks old = marks, reader = Marks(watch.reader), writer = Marks(watch.writer);
  if constexpr (Write) {
    if (~old & UNCLAIMED * EACH && old != reader && old != writer)
      return false;
    if (sizeof(Marks) == 2 && !ownsWord(address))
      return false;
    marks = writer;
  } else if (~old & SHARED * EACH && old != writer) {
    if (~old & GIVEN * EACH)
      return false;
    marks = reader;
  }
  return true;
}

// These two go through a stretch of marks in pieces, of which the last may overlap the one before.
// Most stretches are short, so a call of the C library would cost more than the work.
#ifdef __AVX2__
constexpr uint64_t WIDEST = 32;
#else
constexpr uint64_t WIDEST = 16;
#endif
template <uint64_t Size> using Piece [[gnu::vector_size(Size)]] = uint8_t;

template <uint64_t Size = WIDEST>
[[gnu::always_inline]] inline void fill(uint8_t *marks, uint8_t mark, uint64_t bytes) {
  if (bytes >= Size) {
    const Piece<Size> piece = Piece<Size>{} + mark;
    uint8_t *const last = marks + bytes - Size;
#pragma clang loop unroll(disable) vectorize(disable)
    for (; marks < last; marks += Size)
      memcpy(marks, &piece, Size);
    memcpy(last, &piece, Size);
  } else if constexpr (Size > 1) {
    fill<Size / 2>(marks, mark, bytes);
  }
}

// Whether all the marks equal `mark` in the given bits.
template <uint64_t Size = WIDEST>
[[gnu::always_inline]] inline bool uniform(const uint8_t *marks, uint8_t mark, uint64_t bytes,
                                           uint8_t bits = 0xff) {
  if (bytes >= Size) {
    const uint8_t *const last = marks + bytes - Size;
    Piece<Size> piece, differences;
    memcpy(&piece, last, Size);
    differences = piece ^ mark;
#pragma clang loop unroll(disable) vectorize(disable)
    for (; marks < last; marks += Size) {
      memcpy(&piece, marks, Size);
      differences |= piece ^ mark;
    }
    return !__builtin_bit_cast(unsigned _BitInt(8 * Size), differences & bits);
  } else if constexpr (Size > 1) {
    return uniform<Size / 2>(marks, mark, bytes, bits);
  }
  return true;
}
