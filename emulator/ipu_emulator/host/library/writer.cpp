// A graph and its programs in the emulator's serial form, which serial.py specifies.
#include "record.hpp"

namespace poplar::detail {

static string typeWord(const Type &type) {
  string word = type == UNSIGNED_INT ? "unsigned" : type.name;
  std::replace(word.begin(), word.end(), ' ', '_');
  return word;
}

static string dataWord(const void *first, size_t count) {
  string word(1 + 2 * count, 'x');
  for (size_t k = 0; k < count; ++k) {
    const unsigned char byte = static_cast<const unsigned char *>(first)[k];
    word[1 + 2 * k] = "0123456789abcdef"[byte >> 4];
    word[2 + 2 * k] = "0123456789abcdef"[byte & 15];
  }
  return word;
}

static string dataWord(const string &bytes) { return dataWord(bytes.data(), bytes.size()); }

static void word(string &out, const string &text) { out += text; }
static void word(string &out, const char *text) { out += text; }
template <typename T> static IfNumber<T> word(string &out, T number) { out += std::to_string(number); }
template <typename T> static void word(string &out, const std::vector<T> &items) {
  word(out, items.size());
  for (const T &item : items)
    out += ' ', word(out, item);
}

template <typename... Words> static void line(string &out, const Words &...words) {
  ((word(out, words), out += ' '), ...);
  out.back() = '\n';
}

class Writer {
public:
  Writer(const Record &graph, bool timeSets)
      : graph(graph), timeSets(timeSets), used(graph.variables.size()), tensors(used.size()) {}

  string write(ArrayRef<program::Program> programs) {
    for (const auto &[handle, declared] : graph.streams)
      streamNumbers[handle] = stream(declared);
    for (const auto &[handle, buffer] : graph.remoteBuffers)
      serviceStream({text("buffer ", buffer.repeats, " ", handle), buffer.type, buffer.size, false});
    std::vector<size_t> numbers;
    for (const program::Program &program : programs)
      numbers.push_back(step(program));
    line(steps, "programs", numbers);
    for (const auto &[tensor, bytes] : graph.initialValues)
      line(body, "initial", view(tensor), dataWord(bytes));
    for (const auto &[handle, tensor] : graph.hostWrites)
      line(body, "host_write", quote(handle), shaped(tensor));
    for (const auto &[handle, tensor] : graph.hostReads)
      line(body, "host_read", quote(handle), shaped(tensor));
    vertices();
    return head() + variables() + views + body + steps;
  }

private:
  const Record &graph;
  const bool timeSets;
  string views, body, steps;
  std::vector<bool> used; // for each variable
  size_t tensors, streams = 0, stepCount = 0;
  std::map<string, size_t> streamNumbers;
  std::map<const Step *, size_t> stepNumbers;
  std::map<unsigned, size_t> setNumbers; // of the compute sets that some program runs

  string head() const {
    const Target &target = graph.target;
    string out = "ipu-graph 1\n";
    line(out, "target", target.getNumIPUs(), target.tilesPerIPU, target.workers, target.bytesPerTile);
    for (const string &record : graph.codelets)
      line(out, record);
    string source = "#include <ipu_emulator/poplibs.hpp>\nnamespace poplibs {\n";
    for (const auto &[definition, number] : graph.generated)
      source += text("struct Vertex", number, " ", definition, ";\n");
    if (!graph.generated.empty())
      line(out, "source", quote(source + "}\n"), 0);
    return out;
  }

  // As in Poplar, a variable needs a mapping only if something uses it.
  string variables() const {
    string out;
    for (size_t number = 0; number < used.size(); ++number) {
      const Variable &variable = graph.variables[number];
      string triples;
      size_t mapped = 0;
      for (const auto &[begin, stretch] : variable.mapping) {
        mapped += stretch.end - begin;
        for (size_t value : {begin, stretch.end, size_t(stretch.tile)})
          triples += ' ', word(triples, value);
      }
      const string type = typeWord(variable.type), name = quote(variable.name);
      if (!used[number] && mapped != product(variable.shape)) {
        line(out, "variable", type, name, Shape{0});
        continue;
      }
      if (variable.constant)
        line(out, "constant", type, name, variable.shape, dataWord(*variable.constant));
      else
        line(out, "variable", type, name, variable.shape);
      if (mapped)
        line(out, "map", number, std::to_string(variable.mapping.size()) + triples);
    }
    return out;
  }

  size_t gather(const Type &type, const std::vector<Run> &runs) {
    static_assert(sizeof(Run) == 24, "a run is written as it lies in memory");
    for (const Run &run : runs)
      used[run.variable] = true;
    line(views, "gather", typeWord(type), dataWord(runs.data(), runs.size() * sizeof(Run)));
    return tensors++;
  }

  size_t view(const Tensor &tensor) { return gather(tensor.elementType(), graph.own(tensor).runs()); }

  size_t shaped(const Tensor &tensor) {
    const size_t flat = view(tensor);
    line(views, "reshape", flat, tensor.shape());
    return tensors++;
  }

  size_t stream(const Stream &stream) {
    line(body, stream.toDevice ? "host_to_device" : "device_to_host", quote(stream.handle),
         typeWord(stream.type), stream.size);
    return streams++;
  }

  size_t serviceStream(Stream request) {
    request.handle = text("\nservice ", streams, " ", request.handle);
    return stream(request);
  }

  template <typename... Words> size_t add(const Words &...words) {
    line(steps, words...);
    return stepCount++;
  }

  size_t block(const string &request, size_t inner) {
    const Tensor nothing = Tensor::of(&graph, INT, {}, {0});
    const size_t begin = fresh(*service(request, nothing).step);
    return add("sequence", Shape{begin, inner, fresh(*service("end", nothing).step)});
  }

  size_t step(const program::Program &program) {
    if (!program.step)
      return add("sequence", 0);
    if (!stepNumbers.count(program.step.get())) {
      const size_t number = fresh(*program.step);
      stepNumbers[program.step.get()] = number;
    }
    return stepNumbers[program.step.get()];
  }

  size_t execute(const Step &s) {
    if (s.owner != &graph)
      refuse("Execute is given a compute set that is not of this graph");
    const string &name = graph.computeSets[s.numbers[0]];
    const auto [entry, first] = setNumbers.emplace(s.numbers[0], setNumbers.size());
    if (first)
      line(body, "compute_set", quote(name));
    const size_t number = add("execute", entry->second);
    return timeSets ? block("set " + name, number) : number;
  }

  size_t copy(const Tensor &source, const Tensor &destination) {
    const std::vector<Run> from = graph.own(source).runs(), to = graph.own(destination).runs();
    const auto same = [](const Run &a, const Run &b) { return !std::memcmp(&a, &b, sizeof a); };
    if (std::equal(from.begin(), from.end(), to.begin(), to.end(), same))
      return add("sequence", 0);
    const size_t first = gather(source.elementType(), from);
    return add("copy", first, gather(source.elementType(), to));
  }

  size_t fresh(const Step &s) {
    std::vector<size_t> inner;
    for (const program::Program &program : s.steps)
      inner.push_back(step(program));
    if (s.kind == "sequence")
      return add("sequence", inner);
    if (s.kind == "execute")
      return execute(s);
    if (s.kind == "copy")
      return copy(s.tensors[0], s.tensors[1]);
    if (s.kind == "repeat")
      return add("repeat", s.numbers[0], inner[0]);
    if (s.kind == "block")
      return block("block " + s.stream.handle, inner[0]);
    if (s.kind == "while")
      return add("while", inner[0], view(s.tensors[0]), inner[1], s.numbers[0]);
    if (s.kind == "switch") {
      string cases = std::to_string(s.numbers.size());
      for (size_t k = 0; k < s.numbers.size(); ++k)
        cases += text(" ", s.numbers[k], " ", inner[k + 1]);
      return add("switch", view(s.tensors[0]), inner[0], cases);
    }
    if (s.kind == "transfer" && !streamNumbers.count(s.stream.handle))
      refuse("the stream '", s.stream.handle, "' is not of this graph");
    const bool ours = s.kind == "service";
    return add("transfer", ours ? serviceStream(s.stream) : streamNumbers[s.stream.handle],
               shaped(s.tensors[0]));
  }

  // Vertices with the same likeness share one tensor for each field, and are read in one piece.
  static string likeness(const Vertex &vertex) {
    if (!vertex.tile)
      refuse<invalid_tile_mapping>(vertex.description(), " is not mapped to a tile");
    string key;
    line(key, vertex.set, vertex.name, vertex.at.file, vertex.at.line);
    for (const Field &field : vertex.fields) {
      for (const Tensor &edge : field.edges)
        if (!edge.valid() || edge.elementType() != field.edges[0].elementType())
          refuse<graph_connection_error>(vertex.description(), ": a row of '", field.name,
                                         "' is not connected, or is of another type than the first");
      line(key, field.name, int(field.hasRows), edgeType(field).name, field.type.name);
    }
    return key;
  }

  static Type edgeType(const Field &field) {
    return field.edges.empty() ? FLOAT : field.edges[0].elementType();
  }

  void vertices() {
    std::map<string, size_t> numbers;
    std::vector<std::vector<const Vertex *>> groups;
    for (const Vertex &vertex : graph.vertices)
      if (setNumbers.count(vertex.set)) {
        const size_t number = numbers.emplace(likeness(vertex), groups.size()).first->second;
        groups.resize(numbers.size());
        groups[number].push_back(&vertex);
      }
    for (const std::vector<const Vertex *> &group : groups)
      alike(group);
  }

  void alike(const std::vector<const Vertex *> &group) {
    const Vertex &first = *group[0];
    std::vector<size_t> sources, ends(first.fields.size());
    for (size_t f = 0; f < first.fields.size(); ++f) {
      std::vector<Run> runs;
      for (const Vertex *vertex : group)
        for (const Tensor &edge : vertex->fields[f].edges)
          for (const Run &run : edge.runs())
            runs.push_back(run);
      sources.push_back(first.fields[f].type.size ? 0 : gather(edgeType(first.fields[f]), runs));
    }
    line(body, "at", quote(text(first.at.file, ":", first.at.line)));
    const string name = quote(first.name);
    for (const Vertex *vertex : group) {
      line(body, "vertex", setNumbers[first.set], name, *vertex->tile, vertex->cycles);
      for (size_t f = 0; f < first.fields.size(); ++f) {
        const Field &field = vertex->fields[f];
        string bounds = field.hasRows ? std::to_string(field.edges.size()) : "";
        for (const Tensor &edge : field.edges) {
          bounds += ' ', word(bounds, ends[f]);
          bounds += ' ', word(bounds, ends[f] += edge.numElements());
        }
        if (field.type.size)
          line(body, "values", quote(field.name), typeWord(field.type), dataWord(field.bytes));
        else
          line(body, field.hasRows ? "rows" : "vector", quote(field.name), sources[f], bounds);
      }
    }
  }
};

string write(const Record &graph, ArrayRef<program::Program> programs, bool timeSets) {
  return Writer(graph, timeSets).write(programs);
}

} // namespace poplar::detail
