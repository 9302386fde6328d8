// Checks all the passes of a simple loop at once, before it starts. See compiler/loops.py.
//
// A proof never reports a fault. If it fails it leaves the marks alone, and the loop runs with its
// ordinary checks, which find the fault if there is one.
#pragma once

#include "checks.hpp"

// An access that each pass makes. It moves by `stride` bytes for each unit of the loop's counter.
struct Walk {
  uint64_t first;
  uint16_t bytes, stride;
  uint8_t reads, writes;
};

static bool inVertexObject(uint64_t address) { return !((address - watch.space) >> slots.shift); }

// The bytes of a walk: `count` stretches, `gap` apart.
struct Stretches {
  uint64_t count, bytes, gap;

  Stretches(const Walk &walk, uint64_t passes, uint64_t step) : gap(walk.stride * step) {
    const bool joined = gap <= walk.bytes;
    count = joined ? 1 : passes;
    bytes = walk.bytes + (joined ? (passes - 1) * gap : 0);
  }
};

inline bool mayTouch(const Walk &walk, uint8_t mark) {
  const bool mine = mark == uint8_t(watch.writer);
  if (walk.reads && !(mark & (SHARED | GIVEN)) && !mine)
    return false;
  const bool free = mark & UNCLAIMED || mark == uint8_t(watch.reader) || mine;
  return !walk.writes || (free && !inVertexObject(walk.first));
}

// A walk is proved only if all its bytes have the same mark, as they nearly always do.
[[gnu::always_inline]] inline bool admits(const Walk &walk, const Stretches &stretches) {
  const uint64_t last = walk.first + (stretches.count - 1) * stretches.gap + stretches.bytes - 1;
  if (!watched(walk.first, walk.bytes) || (walk.first ^ last) >> slots.shift)
    return false;
  const uint8_t mark = *marksOf(walk.first);
  if (mark == SHARED) // an Input, which has that mark from end to end
    return !walk.writes && *marksOf(last) == SHARED;
  for (uint64_t k = 0, first = walk.first; k < stretches.count; ++k, first += stretches.gap) {
    if (!uniform(marksOf(first), mark, stretches.bytes))
      return false;
    if (walk.bytes == 2 && walk.writes && !(ownsWord(first) && ownsWord(first + stretches.bytes - 2)))
      return false;
  }
  return mayTouch(walk, mark);
}

// Walks may overlap, so what they read is recorded first, and then what they write.
[[gnu::always_inline]] inline bool prove(const Walk *walks, const Walk *end, uint64_t passes,
                                         uint64_t step) {
  uint32_t unread = 0; // a bit for each walk that is the first to read its bytes
  for (const Walk *walk = walks; walk != end; ++walk) {
    if (!admits(*walk, {*walk, passes, step}))
      return false;
    unread |= (!walk->writes && *marksOf(walk->first) & GIVEN) << (walk - walks);
  }
  const auto record = [&](const Walk &walk, uint8_t mark) __attribute__((always_inline)) {
    const Stretches stretches(walk, passes, step);
    for (uint64_t k = 0; k < stretches.count; ++k)
      fill(marksOf(walk.first + k * stretches.gap), mark, stretches.bytes);
  };
  for (; unread; unread &= unread - 1)
    record(walks[__builtin_ctz(unread)], watch.reader);
  for (const Walk *walk = walks; walk != end; ++walk)
    if (walk->writes)
      record(*walk, watch.writer);
  return true;
}

// The counter has `distance` to go, by `step` a pass. Both are from 1 to 2^30.
EXPORT bool __ipu_prove(const Walk *walks, unsigned count, unsigned distance, unsigned step) {
  if (slots.twins) // the order of their reads and writes matters
    return false;
  if (step == 1)
    return prove(walks, walks + count, distance, 1);
  return prove(walks, walks + count, (distance + step - 1) / step, step);
}

// Whether a 32-bit number may be read, and lies where no proved loop can write: in an Input or in
// the vertex object. The loop is sure to read it, so the read is recorded.
EXPORT bool __ipu_steady(const char *pointer) {
  const uint64_t address = uint64_t(pointer);
  return watched(address, 4) && (inVertexObject(address) || *marksOf(address) == SHARED) &&
         accept<uint32_t, false>(pointer);
}
