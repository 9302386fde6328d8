// The checks behind every load and store of a checked codelet.
//
// Each edge, the vertex object and each stack array is copied into a slot of its own: a stretch of
// address space far larger than itself. So an address alone says which field it belongs to, even
// when it has strayed a long way. Each byte has a shadow byte, whose low four bits name the first
// worker to read it and whose high four name the worker that wrote it, both counting from one.
// Workers run in order, so that is enough to find every race whatever their real timing.
#pragma once

#include "faults.hpp"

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

static struct {
  char *space;
  uint64_t shift, capacity, used;
  Region *regions;
  const char *stackTop, *strayField, *strayElement;
  Region globals[MOST_GLOBALS]; // the writable ones that this vertex has touched
  i64 globalsUsed;
} slots;

static uint32_t reader, writer; // this worker's marks, in each of four shadow bytes

static void reserveSlots(const Settings &settings) {
  const uint64_t capacity = settings.mostEdges + STACK_SLOTS;
  uint64_t shift = settings.mostEdges > 1024 ? 16 : 22;
  while (i64(1) << shift < 4 * settings.largestEdge)
    ++shift;
  if (shift == slots.shift && capacity <= slots.capacity)
    return;
  if (slots.space)
    munmap(slots.space, 2 * slots.capacity << slots.shift);
  slots.shift = shift;
  slots.capacity = capacity + 64;
  const uint64_t bytes = 2 * slots.capacity << shift;
  void *space =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  slots.regions = static_cast<Region *>(realloc(slots.regions, slots.capacity * sizeof(Region)));
  if (space == MAP_FAILED || !slots.regions)
    fail(STOPPED, "the checks could not reserve address space; raise `ulimit -v`");
#ifdef MADV_NOHUGEPAGE
  madvise(space, bytes, MADV_NOHUGEPAGE);
#endif
  slots.space = static_cast<char *>(space);
}

// The data lies `skew` bytes past a multiple of 256, at a place that differs from slot to slot.
static Region &openSlot(i64 kind, i64 bytes, i64 elementBytes, i64 skew = 0) {
  const uint64_t slot = slots.used++;
  char *data = slots.space + (slot << slots.shift) + (uint64_t(3) << (slots.shift - 3)) +
               slot * 11 % 61 * 256 + skew;
  uint8_t *shadow = reinterpret_cast<uint8_t *>(data) + (slots.capacity << slots.shift) + 2048;
  if (kind != INPUT && kind != ROWS)
    memset(shadow, 0, (bytes + 3) & ~3);
  return slots.regions[slot] = {
             data, uint64_t(bytes), shadow, kind, elementBytes, -1, -1, kind == OUTPUT, ""};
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
    return &(slots.globals[slots.globalsUsed++] = constant);
  }
  if (enforced(IN_BOUNDS))
    failOutside(access);
  return nullptr;
}

static bool writtenByAnother(uint8_t mark) {
  return mark >> 4 && (mark & 0xf0) != uint8_t(writer) && enforced(NO_RACE);
}

static void checkRead(const Region &region, uint64_t offset, const Access &access) {
  // Copying an object whole is harmless even if parts of it have no value yet.
  bool needsValue = region.startsUnwritten && (region.kind == OUTPUT || !access.bulk);
  // So is loading a vector from a stack array that holds only the tail of a row.
  for (uint64_t k = 0; region.kind == STACK && needsValue && k < access.bytes; ++k)
    needsValue = !region.shadow[offset + k];
  for (uint64_t k = offset; k < offset + access.bytes; ++k) {
    uint8_t &mark = region.shadow[k];
    if (writtenByAnother(mark))
      fail(READ_AFTER_WRITE, region, k, access, (mark >> 4) - 1);
    if (mark >> 4 || (mark && region.kind != OUTPUT))
      continue;
    const bool given = region.kind == VERTEX && at<char>(now.group->given)[k];
    if (needsValue && !given && enforced(region.kind == VERTEX ? CONNECTED : WRITTEN_FIRST))
      fail(UNWRITTEN_READ, region, k, access);
    if (given || !region.startsUnwritten)
      mark = uint8_t(reader);
  }
}

// On a tile the two fields may or may not share memory, so the result must not depend on that.
static void checkInPlace(const Region &region, uint64_t offset, const Access &access) {
  for (uint64_t k = offset; k < offset + access.bytes; ++k) {
    uint8_t &mark = region.twin->shadow[k];
    if (mark >> 4)
      fail(READ_IN_PLACE, region, k, access);
    mark = mark ? mark : uint8_t(reader);
  }
}

static void checkWrite(const Region &region, uint64_t offset, const Access &access) {
  const uint64_t end = offset + access.bytes;
  for (uint64_t k = offset; k < end; ++k) {
    uint8_t &mark = region.shadow[k];
    if (writtenByAnother(mark))
      fail(WRITE_AFTER_WRITE, region, k, access, (mark >> 4) - 1);
    if (mark & 15 && (mark & 15) != uint8_t(reader) && enforced(NO_RACE))
      fail(WRITE_AFTER_READ, region, k, access, (mark & 15) - 1);
    mark |= uint8_t(writer);
  }
  // The IPU stores whole 32-bit words, so a narrower store rewrites its neighbours.
  for (uint64_t k = offset & ~3; k < ((end + 3) & ~3); ++k)
    if (writtenByAnother(region.shadow[k]))
      fail(SHARED_WORD, region, k < offset ? offset : end - 1, access, (region.shadow[k] >> 4) - 1);
}

__attribute__((noinline)) static void check(const char *address, uint64_t bytes, uint64_t alignment,
                                            unsigned site, bool write, bool bulk) {
  if (!now.group || !bytes)
    return;
  Access access = {address, bytes, alignment, site, write, bulk};
  Region constant, *region = slotOf(address);
  if (!region) {
    if (address > reinterpret_cast<const char *>(&access) && address < slots.stackTop &&
        bytes <= uint64_t(slots.stackTop - address))
      return;
    if (!(region = globalOf(access, constant)))
      return;
  }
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

// The common cases of an aligned access to one element. Anything else goes to check().
template <typename Marks, bool Write> inline void checkElement(const char *address, unsigned site) {
  constexpr Marks READERS = Marks(0x0f0f0f0f), WRITERS = Marks(0xf0f0f0f0);
  if (const Region *region = slotOf(address)) {
    const uint64_t offset = address - region->data;
    if (offset < region->bytes && offset + sizeof(Marks) <= region->bytes &&
        uint64_t(address) % sizeof(Marks) == 0) {
      if (region->kind == INPUT) {
        if (!Write && !region->twin)
          return;
      } else if (Write && region->kind != ROWS) {
        Marks &marks = *reinterpret_cast<Marks *>(region->shadow + offset);
        const uint32_t word = *reinterpret_cast<uint32_t *>(region->shadow + (offset & ~3));
        const uint32_t writers = word & 0xf0f0f0f0, readers = marks & READERS;
        if ((!writers || writers == writer || writers == (writer & 0xffff)) &&
            (!readers || readers == Marks(reader))) {
          marks |= Marks(writer);
          return;
        }
      } else if (region->kind != ROWS) {
        Marks &marks = *reinterpret_cast<Marks *>(region->shadow + offset);
        if ((marks & WRITERS) == Marks(writer))
          return;
        if (!marks && !region->startsUnwritten) {
          marks = Marks(reader);
          return;
        }
        if (marks && marks == Marks(0x01010101 * (marks & 15)) && region->kind != OUTPUT)
          return;
      }
    }
  } else if (address > static_cast<const char *>(__builtin_frame_address(0)) &&
             address < slots.stackTop) {
    return;
  }
  check(address, sizeof(Marks), sizeof(Marks), site, Write, false);
}

EXPORT void __ipu_load2(const char *p, unsigned site) { checkElement<uint16_t, false>(p, site); }
EXPORT void __ipu_load4(const char *p, unsigned site) { checkElement<uint32_t, false>(p, site); }
EXPORT void __ipu_store2(const char *p, unsigned site) { checkElement<uint16_t, true>(p, site); }
EXPORT void __ipu_store4(const char *p, unsigned site) { checkElement<uint32_t, true>(p, site); }
EXPORT void __ipu_load(const char *p, uint64_t bytes, uint64_t alignment, unsigned site) {
  check(p, bytes, alignment, site, false, false);
}
EXPORT void __ipu_store(const char *p, uint64_t bytes, uint64_t alignment, unsigned site) {
  check(p, bytes, alignment, site, true, false);
}
EXPORT void __ipu_copy_from(const char *p, uint64_t bytes, uint64_t alignment, unsigned site) {
  check(p, bytes, alignment, site, false, true);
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
    if (first + k >= source->bytes || source->shadow[first + k])
      continue;
    if (target->kind == OUTPUT || target->kind == INOUT)
      fail(UNWRITTEN_READ, *source, first + k, {from, bytes, 1, site, false, true});
    if (target->kind == STACK && target->startsUnwritten)
      target->shadow[to - target->data + k] = 0;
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
  Region &region = openSlot(STACK, bytes, elementBytes);
  region.name = name;
  region.startsUnwritten = plain;
  return region.data;
}
// The array's declaration is reached, perhaps not for the first time.
EXPORT void __ipu_renew(const char *array) {
  if (const Region *region = slotOf(array))
    memset(region->shadow, 0, region->bytes);
}
EXPORT uint64_t __ipu_enter() { return slots.used; }
EXPORT void __ipu_leave(uint64_t used) { slots.used = used; }
