// What a graph and a program hold, and the words of the serial form (see serial.py).
#pragma once

#include <ipu_emulator/graph.hpp>

#include <deque>
#include <optional>

namespace poplar::detail {

using std::size_t;
using std::string;
using Shape = Tensor::Shape;

template <typename... Parts> string text(const Parts &...parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

template <typename Error = poplar_error, typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  throw Error(text(parts...));
}
[[noreturn]] void unsupported(const string &what);

string describe(const Shape &);
string describe(const Tensor &);
size_t product(ArrayRef<size_t>);
string quote(const string &);
string unquote(const string &);
string encode(const Values &, const Type &); // the bytes of the values as that type

struct Variable {
  struct Stretch {
    size_t end;
    unsigned tile;
  };
  string name;
  Type type;
  Shape shape;
  std::optional<string> constant;
  std::map<size_t, Stretch> mapping; // disjoint, by start

  void place(size_t begin, size_t end, unsigned tile);
};

struct Field {
  string name;
  bool hasRows = false;
  std::vector<Tensor> edges; // one, or a tensor for each row
  Type type;                 // of plain values
  string bytes;
};

struct Vertex {
  unsigned set;
  string name;
  SourceLocation at;
  std::optional<unsigned> tile;
  std::uint64_t cycles = 0;
  std::vector<Field> fields;

  string description() const { return text(name, " (added at ", at.file, ":", at.line, ")"); }
};

struct Record {
  Target target;
  std::vector<string> codelets; // their records
  std::set<string> found;       // the classes that they are known to have
  std::deque<Variable> variables;
  std::vector<std::pair<Tensor, string>> initialValues;
  std::vector<string> computeSets;
  std::deque<Vertex> vertices;
  std::map<string, Tensor> hostWrites, hostReads;
  std::map<string, Stream> streams;
  std::map<string, RemoteBuffer> remoteBuffers;
  std::map<string, size_t> generated; // the definition of each of PopLibs' classes, and its number
  unsigned nextTile = 0;              // for PopLibs' vertices that have no better place

  const Tensor &own(const Tensor &) const;
};

struct Step {
  string kind; // as in the serial form, or "service" or "block"
  std::vector<Tensor> tensors;
  std::vector<program::Program> steps;
  std::vector<std::int64_t> numbers;
  Stream stream = {};
  const void *owner = nullptr;
};

// A transfer that the emulator serves itself. host/services.py lists them.
program::Program service(const string &request, const Tensor &, bool toDevice = false);

// `timeSets` makes each compute set a block.
string write(const Record &, ArrayRef<program::Program>, bool timeSets = false);

} // namespace poplar::detail
