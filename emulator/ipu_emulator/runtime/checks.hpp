// The checks behind every load and store of a checked codelet.
//
// Each edge, the vertex object and each stack array is copied into a slot of its own: a stretch of
// address space far larger than itself. So an address alone says which field it belongs to, even
// when it has strayed a long way. Each byte has a mark (see marks.hpp), which names the worker
// that wrote it, or else the first to read it. Workers run in order, so that is enough to find
// every race whatever their real timing.
#pragma once

#include "faults.hpp"
#include "marks.hpp"

#include <stdlib.h>
#include <sys/mman.h>

struct Region {
  char *data;
  uint64_t bytes;
  uint8_t *shadow;
  i64 kind, elementBytes, field, row;
  bool startsUnwritten;
  const char *name;
  const Region *twin; // the field that writes the same elements as this Input
};

constexpr i64 STACK_SLOTS = 256, MOST_GLOBALS = 64;
constexpr uint64_t SHADOW_SKEW = 2048; // keeps a byte and its mark in different cache sets

static struct {
  void *mapping;
  char *space;
  uint64_t shift, capacity, used;
  Region *regions;
  const char *stackTop, *strayField, *strayElement;
  Region globals[MOST_GLOBALS]; // the writable ones that this vertex has touched
  i64 globalsUsed;
  bool twins; // whether any region has one
} slots;

static uint8_t thisWorker() { return watch.writer & WORKER; }

static void reserveSlots(const Settings &settings) {
  const uint64_t capacity = settings.mostEdges + STACK_SLOTS;
  uint64_t shift = settings.mostEdges > 1024 ? 16 : 22;
  while (i64(1) << shift < 4 * settings.largestEdge)
    ++shift;
  if (shift == slots.shift && capacity <= slots.capacity)
    return;
  if (slots.mapping)
    munmap(slots.mapping, 3 * slots.capacity << slots.shift);
  slots.shift = shift;
  slots.used = 0;
  for (slots.capacity = 2 * STACK_SLOTS; slots.capacity < capacity;)
    slots.capacity *= 2;
  // Room for the slots, aligned to their size, and then for their marks.
  const uint64_t size = slots.capacity << shift;
  slots.mapping = mmap(nullptr, 3 * size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  slots.regions = static_cast<Region *>(realloc(slots.regions, slots.capacity * sizeof(Region)));
  if (slots.mapping == MAP_FAILED || !slots.regions)
    fail(STOPPED, "the checks could not reserve address space; raise `ulimit -v`");
#ifdef MADV_NOHUGEPAGE
  madvise(slots.mapping, 3 * size, MADV_NOHUGEPAGE);
#endif
  const uint64_t space = (uint64_t(slots.mapping) + size - 1) & -size;
  slots.space = reinterpret_cast<char *>(space);
  watch = {space, -size, size + SHADOW_SKEW};
}

// Marks a region as no worker has touched it yet.
static void resetMarks(const Region &region) {
  const bool constant = region.kind == INPUT || region.kind == ROWS;
  const uint8_t mark = constant ? SHARED : UNCLAIMED | (region.startsUnwritten ? 0 : GIVEN);
  fill(region.shadow, mark, region.bytes);
}

// The data lies `skew` bytes past a multiple of 256, at a place that differs from slot to slot.
static Region &openSlot(i64 kind, i64 bytes, i64 elementBytes, bool unwritten, i64 skew = 0) {
  const uint64_t slot = slots.used++;
  char *data = slots.space + (slot << slots.shift) + (uint64_t(3) << (slots.shift - 3)) +
               slot * 11 % 64 * 256 + skew;
  uint8_t *shadow = marksOf(uint64_t(data));
  Region &region = slots.regions[slot];
  region = {data, uint64_t(bytes), shadow, kind, elementBytes, -1, -1, unwritten, ""};
  resetMarks(region);
  return region;
}

// Only the bytes of open slots may have marks.
static void closeSlots(uint64_t kept) {
  while (slots.used > kept) {
    const Region &region = slots.regions[--slots.used];
    fill(region.shadow, 0, region.bytes);
  }
}

static Region *slotOf(const void *address) {
  const uint64_t slot = uint64_t(static_cast<const char *>(address) - slots.space) >> slots.shift;
  return slot < slots.used ? slots.regions + slot : nullptr;
}

struct Access {
  const char *address;
  uint64_t bytes, alignment;
  unsigned site;
  bool write, bulk;
};

[[noreturn]] static void fail(Problem problem, const Region &region, i64 offset,
                              const Access &access, i64 detail = 0) {
  Report &out = report();
  out.write = access.write;
  out.bytes = access.bytes;
  out.kind = region.kind;
  out.field = region.field;
  out.row = region.row;
  out.offset = offset;
  out.extent = region.bytes;
  out.elementBytes = region.elementBytes;
  if (access.site)
    __ipu_site = access.site;
  fail(problem, region.name, detail);
}

[[noreturn]] static void failOutside(const Access &access) {
  const char *address = access.address;
  const Region *region = slotOf(address == slots.strayElement ? slots.strayField : address);
  for (const Global *g = now.entries[now.group->entry].globals; !region && g->data; ++g)
    if (uint64_t(address - g->data) < uint64_t((g->bytes + 255) & ~255))
      fail(BOUNDS, {g->data, uint64_t(g->bytes), nullptr, GLOBAL, 0, -1, -1, false, g->name}, 0,
           access);
  if (!region)
    fail(BOUNDS, {nullptr, 0, nullptr, NOWHERE, 1, -1, -1, false, ""}, i64(address), access);
  const i64 offset = address - region->data, end = region->bytes;
  fail(BOUNDS, *region, offset >= 0 && offset < end ? end : offset, access);
}

static Region *globalOf(const Access &access, Region &constant) {
  for (const Global *g = now.entries[now.group->entry].globals; g->data; ++g) {
    if (uint64_t(access.address - g->data) >= uint64_t(g->bytes))
      continue;
    constant = {g->data, uint64_t(g->bytes), nullptr, GLOBAL, 0, -1, -1, false, g->name};
    if (!g->writable)
      return &constant;
    for (i64 k = 0; k < slots.globalsUsed; ++k)
      if (slots.globals[k].data == g->data)
        return slots.globals + k;
    if (slots.globalsUsed == MOST_GLOBALS)
      return nullptr;
    constant.shadow = static_cast<uint8_t *>(calloc(g->bytes + 4, 1));
    resetMarks(constant);
    return &(slots.globals[slots.globalsUsed++] = constant);
  }
  if (enforced(IN_BOUNDS))
    failOutside(access);
  return nullptr;
}

static i64 workerOf(uint8_t mark) { return (mark & WORKER) - 1; }

static bool claimedByAnother(uint8_t mark) {
  return mark & WORKER && (mark & WORKER) != thisWorker() && enforced(NO_RACE);
}

static bool writtenByAnother(uint8_t mark) { return mark & WRITTEN && claimedByAnother(mark); }

static void noteRead(uint8_t &mark) {
  if (mark & UNCLAIMED)
    mark = (mark & GIVEN ? SHARED : 0) | thisWorker();
}

static void checkRead(const Region &region, uint64_t offset, const Access &access) {
  // Copying an object whole is harmless even if parts of it have no value yet.
  bool needsValue = region.startsUnwritten && (region.kind == OUTPUT || !access.bulk);
  // So is loading a vector from a stack array that holds only the tail of a row.
  for (uint64_t k = 0; region.kind == STACK && needsValue && k < access.bytes; ++k)
    needsValue = !(region.shadow[offset + k] & WRITTEN);
  for (uint64_t k = offset; k < offset + access.bytes; ++k) {
    uint8_t &mark = region.shadow[k];
    if (writtenByAnother(mark))
      fail(READ_AFTER_WRITE, region, k, access, workerOf(mark));
    if (mark & (GIVEN | SHARED))
      noteRead(mark);
    else if (!(mark & WRITTEN) && needsValue &&
             enforced(region.kind == VERTEX ? CONNECTED : WRITTEN_FIRST))
      fail(UNWRITTEN_READ, region, k, access);
  }
}

// On a tile the two fields may or may not share memory, so the result must not depend on that.
static void checkInPlace(const Region &region, uint64_t offset, const Access &access) {
  for (uint64_t k = offset; k < offset + access.bytes; ++k) {
    uint8_t &mark = region.twin->shadow[k];
    if (mark & WRITTEN)
      fail(READ_IN_PLACE, region, k, access);
    noteRead(mark);
  }
}

static void checkWrite(const Region &region, uint64_t offset, const Access &access) {
  const uint64_t end = offset + access.bytes;
  for (uint64_t k = offset; k < end; ++k) {
    uint8_t &mark = region.shadow[k];
    if (claimedByAnother(mark))
      fail(mark & WRITTEN ? WRITE_AFTER_WRITE : WRITE_AFTER_READ, region, k, access, workerOf(mark));
    mark = WRITTEN | thisWorker();
  }
  // The IPU stores whole 32-bit words, so a narrower store rewrites its neighbours.
  for (uint64_t k = offset & ~3; k < ((end + 3) & ~3); ++k)
    if (writtenByAnother(region.shadow[k]))
      fail(SHARED_WORD, region, k < offset ? offset : end - 1, access, workerOf(region.shadow[k]));
}

__attribute__((noinline)) static void check(const char *address, uint64_t bytes, uint64_t alignment,
                                            unsigned site, bool write, bool bulk) {
  if (!now.group || !bytes)
    return;
  Access access = {address, bytes, alignment, site, write, bulk};
  Region constant, *region = slotOf(address);
  if (!region && !(region = globalOf(access, constant)))
    return;
  i64 offset = address - region->data;
  const bool inside = uint64_t(offset) < region->bytes && bytes <= region->bytes - offset;
  if (!inside && enforced(IN_BOUNDS))
    failOutside(access);
  if (uint64_t(address) & (alignment - 1) && enforced(ALIGNED))
    fail(MISALIGNED, *region, offset, access, alignment);
  if (!inside) { // the other checks apply to the part that is inside
    const i64 end = offset + i64(bytes) < i64(region->bytes) ? offset + bytes : region->bytes;
    offset = offset < 0 ? 0 : offset;
    if (end <= offset)
      return;
    access.bytes = end - offset;
  }
  if (region->kind == INPUT || region->kind == ROWS || !region->shadow) {
    if (write && enforced(CONSTANT_INPUT))
      fail(READ_ONLY, *region, offset, access);
    if (!write && region->twin)
      checkInPlace(*region, offset, access);
  } else if (write) {
    checkWrite(*region, offset, access);
  } else {
    checkRead(*region, offset, access);
  }
}

// Locals that have no slot need no watching.
[[gnu::always_inline]] inline bool onStack(const char *address, uint64_t bytes) {
  return address > static_cast<const char *>(__builtin_frame_address(0)) &&
         address < slots.stackTop && bytes <= uint64_t(slots.stackTop - address);
}

// Accepts an access piece by piece. If it gives up halfway, check() only repeats those marks.
template <bool Write> inline bool acceptAll(const char *address, uint64_t bytes) {
  while (bytes) {
    const uint64_t step = bytes >= 8 && uint64_t(address) % 8 == 0 ? 8 : bytes >= 4 ? 4 : 2;
    if (step > bytes || !(step == 8   ? accept<uint64_t, Write>(address)
                          : step == 4 ? accept<uint32_t, Write>(address)
                                      : accept<uint16_t, Write>(address)))
      return false;
    address += step, bytes -= step;
  }
  return true;
}

template <bool Write>
inline void checkRange(const char *p, uint64_t bytes, uint64_t alignment, unsigned site, bool bulk) {
  if (!onStack(p, bytes) && (uint64_t(p) & (alignment - 1) || !acceptAll<Write>(p, bytes)))
    check(p, bytes, alignment, site, Write, bulk);
}

template <typename Marks, bool Write> inline void checkElement(const char *p, unsigned site) {
  if (!accept<Marks, Write>(p) && !onStack(p, sizeof(Marks)))
    check(p, sizeof(Marks), sizeof(Marks), site, Write, false);
}

EXPORT void __ipu_load2(const char *p, unsigned site) { checkElement<uint16_t, false>(p, site); }
EXPORT void __ipu_load4(const char *p, unsigned site) { checkElement<uint32_t, false>(p, site); }
EXPORT void __ipu_store2(const char *p, unsigned site) { checkElement<uint16_t, true>(p, site); }
EXPORT void __ipu_store4(const char *p, unsigned site) { checkElement<uint32_t, true>(p, site); }
EXPORT void __ipu_load(const char *p, uint64_t bytes, uint64_t alignment, unsigned site) {
  checkRange<false>(p, bytes, alignment, site, false);
}
EXPORT void __ipu_store(const char *p, uint64_t bytes, uint64_t alignment, unsigned site) {
  checkRange<true>(p, bytes, alignment, site, false);
}
EXPORT void __ipu_copy_from(const char *p, uint64_t bytes, uint64_t alignment, unsigned site) {
  checkRange<false>(p, bytes, alignment, site, true);
}

// A copy has passed its checks. Bytes of a stack array that have no value may go to other locals,
// which then lack one too, but not into a field.
EXPORT void __ipu_copied(const char *to, const char *from, uint64_t bytes, unsigned site) {
  const Region *source = slotOf(from), *target = slotOf(to);
  if (!source || !target || source->kind != STACK || !source->startsUnwritten || source == target)
    return;
  if (!enforced(WRITTEN_FIRST))
    return;
  for (uint64_t k = 0, first = from - source->data; k < bytes; ++k) {
    if (first + k >= source->bytes || source->shadow[first + k] & WRITTEN)
      continue;
    if (target->kind == OUTPUT || target->kind == INOUT)
      fail(UNWRITTEN_READ, *source, first + k, {from, bytes, 1, site, false, true});
    if (target->kind == STACK && target->startsUnwritten &&
        uint64_t(to - target->data + k) < target->bytes)
      target->shadow[to - target->data + k] = UNCLAIMED;
  }
}

// A vector of which only one lane is used must still be aligned as a whole.
EXPORT void __ipu_aligned(const char *p, uint64_t alignment, bool write, unsigned site) {
  const Region *region = slotOf(p);
  if (region && uint64_t(p) & (alignment - 1) && enforced(ALIGNED))
    fail(MISALIGNED, *region, p - region->data, {p, alignment, alignment, site, write, false},
         alignment);
}

EXPORT void __ipu_stray(const char *field, const char *element) {
  slots.strayField = field;
  slots.strayElement = element;
}

EXPORT void __ipu_bad_row(const char *rows, i64 index) {
  const Access access = {rows, sizeof(Edge), 1, 0, false, false};
  if (const Region *region = slotOf(rows))
    fail(BOUNDS, *region, index * i64(sizeof(Edge)), access);
  failOutside(access);
}

// An index into an array that has no slot to itself, such as a member or a global.
EXPORT void __ipu_index(i64 index, uint64_t extent, const char *name, bool write, unsigned site) {
  if (uint64_t(index) >= extent && enforced(IN_BOUNDS))
    fail(BOUNDS, {nullptr, extent, nullptr, GLOBAL, 1, -1, -1, false, name}, int(index),
         {nullptr, 1, 1, site, write, false});
}

EXPORT void __ipu_unset(const char *name, unsigned site) {
  if (enforced(WRITTEN_FIRST))
    fail(UNWRITTEN_READ, {nullptr, 0, nullptr, STACK, 0, -1, -1, true, name}, 0,
         {nullptr, 1, 1, site, false, false});
}

// Moves a stack array into a slot, until the function that owns it calls __ipu_leave.
EXPORT char *__ipu_array(char *original, i64 bytes, i64 elementBytes, bool plain, const char *name) {
  if (!now.group)
    return original;
  if (bytes > now.settings->tileBytes)
    fail(STOPPED, "has a stack array that is larger than a tile's memory");
  if (slots.used == slots.capacity || 4 * bytes > i64(1) << slots.shift)
    return original;
  Region &region = openSlot(STACK, bytes, elementBytes, plain);
  region.name = name;
  return region.data;
}
// The array's declaration is reached, perhaps not for the first time.
EXPORT void __ipu_renew(const char *array) {
  if (const Region *region = slotOf(array))
    resetMarks(*region);
}
EXPORT uint64_t __ipu_enter() { return slots.used; }
EXPORT void __ipu_leave(uint64_t used) { closeSlots(used); }
