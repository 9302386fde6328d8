// The tables in an engine's shared memory. image.py writes them, in this order of members.
// Every member is 64 bits, and every address is an offset from the start of that memory.
#pragma once

#include <stdint.h>
#include <string.h>

using i64 = int64_t;

enum Overflow { SATURATE, TO_NAN, TO_INFINITY };
enum Operation { SEQUENCE, REPEAT, EXECUTE, COPY, HOST, SWITCH, WHILE };
enum Kind { STATE, INPUT, OUTPUT, INOUT, VERTEX, ROWS, STACK, GLOBAL, NOWHERE };
enum Problem {
  NONE,
  BOUNDS,
  READ_ONLY,
  UNWRITTEN_READ,
  LEFT_UNWRITTEN,
  WRITE_AFTER_WRITE,
  WRITE_AFTER_READ,
  READ_AFTER_WRITE,
  SHARED_WORD,
  MISALIGNED,
  SIGNAL,
  HANG,
  STOPPED,
  READ_IN_PLACE,
  UNWRITTEN_CONTROL
};

enum Check { IN_BOUNDS, CONSTANT_INPUT, WRITTEN_FIRST, ALL_WRITTEN, NO_RACE, ALIGNED, CONNECTED };

// `allowed` has a bit for each Check that is off.
struct Settings {
  i64 overflow, stochastic, flush, checks, allowed, workers, tileBytes, timeoutMs, placement;
  i64 mostEdges, largestEdge, scratchBytes, generators, report;
};

// Edge e is runs firstRun[e] to firstRun[e + 1] - 1. In a two-dimensional field, vertex v has
// edges firstEdge[v] to firstEdge[v + 1] - 1; otherwise it has edge v. twins[v], if there is such
// a table and it is not negative, is the field through which vertex v writes this Input.
struct Field {
  i64 member, kind, rank, elementBytes, alignment, firstEdge, firstRun, starts, lengths, twins;
};

// Vertices of one class. `marks` has the starting Mark of each byte of an object.
struct Group {
  i64 id, entry, count, multi, objectBytes, objects, marks, tiles, fieldCount, fields;
  i64 bound; // set once every edge points straight at its variable
};

// One side of a copy: listed runs, or else equal runs at `starts` plus multiples of strides.
struct Side {
  i64 runs, starts, lengths, axes, extents, strides;
};

struct Report {
  i64 problem, group, vertex, worker, site, write, kind, field, row, offset, bytes;
  i64 extent, elementBytes, detail, printed;
  char text[904];
  char output[1 << 20];
};

// What a poplar::Input, Output, InOut or Vector holds.
struct Edge {
  char *data;
  unsigned size;
};

// A variable of the codelet's own, as listed by the instrumentation. The list ends with a null.
struct Global {
  char *data;
  i64 bytes, writable;
  const char *name;
};

struct Entry {
  bool (*run)(void *vertex, unsigned firstWorker, unsigned endWorker);
  const Global *globals;
};

// The run in progress.
static struct {
  char *memory;
  const Settings *settings;
  const Entry *entries;
  const Group *group;
  i64 vertex;
} now;

inline bool enforced(Check check) { return !(now.settings->allowed >> check & 1); }

template <typename T = i64> T *at(i64 offset) { return reinterpret_cast<T *>(now.memory + offset); }

inline void move(char *to, const char *from, i64 bytes) {
  if (bytes == 4)
    memcpy(to, from, 4);
  else if (bytes == 2)
    memcpy(to, from, 2);
  else
    memcpy(to, from, bytes);
}

// The variable elements behind one edge.
struct Runs {
  const i64 *starts, *lengths;
  i64 count;

  static Runs of(const Field &field, i64 edge) {
    const i64 *first = at(field.firstRun) + edge;
    return {at(field.starts) + first[0], at(field.lengths) + first[0], first[1] - first[0]};
  }
  i64 bytes() const {
    i64 total = 0;
    for (i64 k = 0; k < count; ++k)
      total += lengths[k];
    return total;
  }
  void gather(char *to, const char *memory) const {
    for (i64 k = 0; k < count; to += lengths[k++])
      move(to, memory + starts[k], lengths[k]);
  }
  void scatter(const char *from, char *memory) const {
    for (i64 k = 0; k < count; from += lengths[k++])
      move(memory + starts[k], from, lengths[k]);
  }
};
