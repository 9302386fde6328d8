// Runs a program from an engine's shared memory, one vertex at a time.
#include "half.hpp"
#include "proofs.hpp"

static char *scratch; // where edges that are scattered or misaligned are gathered
static i64 scratchBytes;

// Calls visit(field, edge, descriptor, row) for every edge of the vertex. The rows of a
// two-dimensional field are described in the table that table(field, rows) returns.
template <typename Table, typename Visit> void forEdges(char *object, Table table, Visit visit) {
  const Field *fields = at<Field>(now.group->fields);
  for (const Field *field = fields; field != fields + now.group->fieldCount; ++field) {
    Edge &member = *reinterpret_cast<Edge *>(object + field->member);
    if (field->rank < 2) {
      visit(*field, now.vertex, member, -1);
      continue;
    }
    const i64 *first = at(field->firstEdge) + now.vertex, rows = first[1] - first[0];
    Edge *descriptors = table(*field, member, rows);
    member = {reinterpret_cast<char *>(descriptors), unsigned(rows)};
    for (i64 row = 0; row < rows; ++row)
      visit(*field, first[0] + row, descriptors[row], row);
  }
}

static Edge *sameTable(const Field &, Edge &member, i64) {
  return reinterpret_cast<Edge *>(member.data);
}

static void compute(char *object) {
  const Group &group = *now.group;
  const Settings &settings = *now.settings;
  const unsigned workers = group.multi ? settings.workers : 1;
  const unsigned together = settings.checks || settings.stochastic ? 1 : workers;
  verticesStarted = verticesStarted + 1;
  for (unsigned worker = 0; worker < workers; worker += together) {
    __ipu_worker = worker;
    __ipu_site = 0;
    watch.reader = EACH_BYTE * (SHARED | (worker + 1));
    watch.writer = EACH_BYTE * (WRITTEN | (worker + 1));
    if (!now.entries[group.entry].run(object, worker, worker + together))
      __ipu_site = 0, fail(STOPPED, "returned false from compute()");
  }
}

// Returns whether every edge pointed straight at its variable.
static bool runUnchecked(char *object) {
  char *free = scratch;
  const auto take = [&](i64 bytes) {
    char *taken = free;
    free += (bytes + 255) & ~255;
    return taken;
  };
  const auto inPlace = [](const Field &field, const Runs &runs) {
    return !runs.count || (runs.count == 1 && !(runs.starts[0] & (field.alignment - 1)));
  };
  forEdges(
      object,
      [&](const Field &, Edge &, i64 rows) {
        return reinterpret_cast<Edge *>(take(rows * sizeof(Edge) + 1));
      },
      [&](const Field &field, i64 edge, Edge &descriptor, i64) {
        const Runs runs = Runs::of(field, edge);
        const i64 bytes = runs.bytes();
        descriptor.size = bytes >> __builtin_ctzll(field.elementBytes);
        if (inPlace(field, runs))
          descriptor.data = now.memory + (runs.count ? runs.starts[0] : 0);
        else if (descriptor.data = take(bytes); field.kind != OUTPUT || !enforced(ALL_WRITTEN))
          runs.gather(descriptor.data, now.memory);
      });
  compute(object);
  if (free == scratch)
    return true;
  forEdges(object, sameTable, [&](const Field &field, i64 edge, Edge &descriptor, i64) {
    const Runs runs = Runs::of(field, edge);
    if (field.kind != INPUT && !inPlace(field, runs))
      runs.scatter(descriptor.data, now.memory);
  });
  return false;
}

static void requireWritten(const Region &region) {
  if (uniform(region.shadow, WRITTEN, region.bytes, WRITTEN))
    return;
  for (uint64_t k = 0;; ++k)
    if (!(region.shadow[k] & WRITTEN))
      __ipu_site = 0, fail(LEFT_UNWRITTEN, region, k, {});
}

static void pairTwins(const Field *fields) {
  Region *const first = slots.regions + 1, *const end = slots.regions + slots.used;
  for (Region *input = first; input != end; ++input)
    if (const i64 twins = fields[input->field].twins)
      for (const Region *output = first; output != end; ++output)
        if (output->field == at(twins)[now.vertex]) {
          input->twin = output;
          slots.twins = true;
          memset(input->shadow, 0, input->bytes); // so that every read goes to check()
        }
}

static void runChecked(char *stored) {
  const Field *fields = at<Field>(now.group->fields);
  slots.strayElement = nullptr;
  slots.twins = false;
  Region &object = openSlot(VERTEX, now.group->objectBytes, 1, true);
  memcpy(object.shadow, at<char>(now.group->marks), object.bytes);
  memcpy(object.data, stored, object.bytes);
  // Every other vertex gets no more alignment than it asks for, beyond a word's.
  const bool sparing = (now.vertex + now.settings->placement) % 2 == 0;
  forEdges(
      object.data,
      [&](const Field &field, Edge &, i64 rows) {
        Region &table = openSlot(ROWS, rows * sizeof(Edge), sizeof(Edge), false);
        table.field = &field - fields;
        return reinterpret_cast<Edge *>(table.data);
      },
      [&](const Field &field, i64 edge, Edge &descriptor, i64 row) {
        const Runs runs = Runs::of(field, edge);
        const i64 bytes = runs.bytes(), least = field.alignment < 4 ? 4 : field.alignment;
        Region &region = openSlot(field.kind, bytes, field.elementBytes, field.kind == OUTPUT,
                                  sparing ? least % 256 : 0);
        region.field = &field - fields;
        region.row = row;
        descriptor = {region.data, unsigned(bytes >> __builtin_ctzll(field.elementBytes))};
        if (field.kind != OUTPUT || now.settings->allowed) // its old values may now show
          runs.gather(region.data, now.memory);
      });
  pairTwins(fields);
  compute(object.data);
  for (const Region *region = slots.regions + 1; region < slots.regions + slots.used; ++region) {
    if (region->kind == INPUT || region->kind == ROWS)
      continue;
    if (region->kind == OUTPUT && enforced(ALL_WRITTEN))
      requireWritten(*region);
    const Field &field = fields[region->field];
    const i64 edge = region->row < 0 ? now.vertex : at(field.firstEdge)[now.vertex] + region->row;
    Runs::of(field, edge).scatter(region->data, now.memory);
  }
  memcpy(stored, object.data, object.bytes);
  closeSlots(0);
  while (slots.globalsUsed)
    free(slots.globals[--slots.globalsUsed].shadow);
}

static void execute(Group &group) {
  now.group = &group;
  bool bound = !now.settings->checks;
  for (now.vertex = 0; now.vertex < group.count; ++now.vertex) {
    char *object = now.memory + group.objects + now.vertex * group.objectBytes;
    if (now.settings->checks)
      runChecked(object);
    else if (group.bound)
      compute(object);
    else
      bound &= runUnchecked(object);
  }
  group.bound = bound;
  now.group = nullptr;
  now.vertex = -1;
}

// Walks the runs of one side of a copy.
struct Cursor {
  const Side &side;
  i64 run = 0, start = 0, left = 0, offset = 0, index[64] = {};

  void refill() {
    if (side.runs) {
      start = at(side.starts)[run];
      left = at(side.lengths)[run++];
      return;
    }
    start = side.starts + offset;
    left = side.lengths;
    for (i64 axis = side.axes; axis--;) {
      offset += at(side.strides)[axis];
      if (++index[axis] < at(side.extents)[axis])
        break;
      offset -= at(side.strides)[axis] * index[axis];
      index[axis] = 0;
    }
  }
};

static void copy(i64 bytes, Cursor from, Cursor to) {
  while (bytes) {
    if (!from.left)
      from.refill();
    if (!to.left)
      to.refill();
    const i64 step = from.left < to.left ? from.left : to.left;
    move(now.memory + to.start, now.memory + from.start, step);
    from.start += step, to.start += step;
    from.left -= step, to.left -= step, bytes -= step;
  }
}

// The bits of what a branch tests, from its address, its size and whether it is a bool.
static i64 control(const i64 *operands) {
  i64 bits = 0;
  memcpy(&bits, now.memory + operands[0], operands[1]);
  if (operands[2] && bits == 0xff && now.settings->checks && enforced(WRITTEN_FIRST))
    fail(UNWRITTEN_CONTROL);
  return bits;
}

// A node is how often it has run, its operation, a count, and its operands. See image.py.
static void run(i64 *node) {
  ++*node++;
  const i64 count = node[1], *operands = node + 2;
  if (node[0] == COPY)
    return copy(count, {*at<Side>(operands[0])}, {*at<Side>(operands[1])});
  if (node[0] == HOST)
    return callHost(count);
  if (node[0] == WHILE) {
    while (run(at(operands[3])), (control(operands) != 0) == count)
      run(at(operands[4]));
    return;
  }
  if (node[0] == SWITCH) {
    const i64 bits = control(operands);
    for (const i64 *choice = operands + 4; choice != operands + 4 + 2 * count; choice += 2)
      if (choice[0] == bits)
        return run(at(choice[1]));
    return run(at(operands[3]));
  }
  for (i64 k = 0; k < count; ++k)
    if (node[0] == EXECUTE)
      execute(*at<Group>(operands[k]));
    else
      run(at(operands[node[0] == REPEAT ? 0 : k]));
}

// Selects an engine. A library's static initialisers run after this and count as a vertex.
EXPORT void ipu_select(char *memory, i64 settings, const Entry *entries) {
  now = {memory, reinterpret_cast<Settings *>(memory + settings), entries, nullptr, 0};
  verticesStarted = verticesStarted + 1;
}
EXPORT void ipu_deselect() { now = {}; }

EXPORT void ipu_run(char *memory, i64 settings, const Entry *entries, i64 program) {
  ipu_select(memory, settings, entries);
  now.vertex = -1;
  if (now.settings->checks) {
    reserveSlots(*now.settings);
    slots.stackTop = static_cast<const char *>(__builtin_frame_address(0));
  } else if (scratchBytes < now.settings->scratchBytes) {
    free(scratch);
    scratchBytes = now.settings->scratchBytes;
    if (posix_memalign(reinterpret_cast<void **>(&scratch), 256, scratchBytes))
      fail(STOPPED, "the host is out of memory");
  }
  flushSubnormals(now.settings->flush);
  run(at(program));
  flushSubnormals(false);
  ipu_deselect();
}

// Host reads and writes of scattered views. These two are called in the user's process.
EXPORT void ipu_gather(char *memory, const i64 *starts, const i64 *lengths, i64 count, char *to) {
  Runs{starts, lengths, count}.gather(to, memory);
}
EXPORT void ipu_scatter(char *memory, const i64 *starts, const i64 *lengths, i64 count,
                        const char *from) {
  Runs{starts, lengths, count}.scatter(from, memory);
}
