// The double's tensors and its recording graph.
#include "poplar.hpp"

#include <fstream>
#include <sstream>

namespace poplar {
namespace {

using std::to_string;

void require(bool condition, const char *what) {
  if (!condition)
    throw poplar_error(what);
}

std::size_t product(const Shape &shape, std::size_t begin, std::size_t end) {
  return begin < end ? shape[begin] * product(shape, begin + 1, end) : 1;
}

Tensor blank(const Type &type, const Shape &shape) {
  return {type, shape, std::make_shared<std::vector<std::uint64_t>>()};
}

// The tensor with the indices `chosen` along one dimension.
Tensor take(const Tensor &t, unsigned dimension, const Shape &chosen) {
  const std::size_t extent = t.extents.at(dimension);
  const std::size_t inner = product(t.extents, dimension + 1, t.extents.size());
  Tensor out = blank(t.type, t.extents);
  out.extents[dimension] = chosen.size();
  for (std::size_t outer = 0; outer < product(t.extents, 0, dimension); ++outer)
    for (std::size_t index : chosen)
      for (std::size_t k = 0; k < inner; ++k)
        out.elements->push_back((*t.elements)[(outer * extent + index) * inner + k]);
  return out;
}

Shape range(std::size_t begin, std::size_t end, std::size_t stride, std::size_t modulus = -1) {
  Shape indices;
  for (std::size_t index = begin; index < end; index += stride)
    indices.push_back(index % modulus);
  return indices;
}

std::string hex(const void *first, std::size_t count, const char *format) {
  std::string text;
  for (std::size_t k = 0; k < count; ++k) {
    char digits[4];
    std::snprintf(digits, sizeof digits, format, static_cast<const unsigned char *>(first)[k]);
    text += digits;
  }
  return text;
}

std::string quote(Name text) { return hex(text.data(), text.size(), "%%%02x"); }

} // namespace

Tensor Tensor::reshape(ArrayRef<std::size_t> shape) const {
  const Shape given(shape.begin(), shape.end());
  require(product(given, 0, given.size()) == numElements(), "reshape changes the size");
  return {type, given, elements};
}

Tensor Tensor::slice(std::size_t begin, std::size_t end, unsigned dimension) const {
  require(begin <= end && end <= extents.at(dimension), "slice out of range");
  return take(*this, dimension, range(begin, end, 1));
}

Tensor Tensor::subSample(unsigned stride, unsigned dimension) const {
  return take(*this, dimension, range(0, extents.at(dimension), stride));
}

Tensor Tensor::broadcast(unsigned count, unsigned dimension) const {
  return take(*this, dimension, range(0, count * extents.at(dimension), 1, extents[dimension]));
}

Tensor Tensor::operator[](std::size_t index) const {
  return slice(index, index + 1).reshape(Shape(extents.begin() + 1, extents.end()));
}

Tensor Tensor::dimShuffle(ArrayRef<unsigned> permutation) const {
  require(permutation.count == extents.size(), "dimShuffle needs every dimension");
  Tensor out = blank(type, {});
  for (unsigned dimension : permutation)
    out.extents.push_back(extents.at(dimension));
  for (std::size_t k = 0; k < numElements(); ++k) {
    std::size_t rest = k, source = 0;
    for (std::size_t d = extents.size(); d--; rest /= out.extents[d])
      source += rest % out.extents[d] * product(extents, permutation.first[d] + 1, extents.size());
    out.elements->push_back((*elements)[source]);
  }
  return out;
}

Tensor concat(ArrayRef<Tensor> parts, unsigned dimension) {
  Tensor out = blank(parts.first->type, parts.first->extents);
  const std::size_t rows = product(out.extents, 0, dimension);
  out.extents.at(dimension) = 0;
  for (const Tensor &part : parts)
    out.extents[dimension] += part.extents.at(dimension);
  for (std::size_t row = 0; row < rows; ++row)
    for (const Tensor &part : parts)
      for (std::size_t width = part.numElements() / rows, k = 0; k < width; ++k)
        out.elements->push_back((*part.elements)[row * width + k]);
  return out;
}

program::Copy::Copy(const Tensor &source, const Tensor &destination)
    : Program{"copy", 0, {source, destination}, {}} {
  require(source.extents == destination.extents, "Copy between different shapes");
}

std::string Graph::data(Bytes values) {
  return " x" + hex(values.first, values.count * values.type.size, "%02x");
}

// Writes a tensor as a row of slices of variables, and returns its number.
std::string Graph::tensor(const Tensor &t) const {
  const std::vector<std::uint64_t> &all = *t.elements;
  if (all.empty()) {
    text += std::string("variable ") + t.type.name + " empty 1 0\n";
    return " " + to_string(tensors++);
  }
  std::string parts;
  std::size_t count = 0;
  for (std::size_t begin = 0, end = 1; begin < all.size(); begin = end++, ++count) {
    while (end < all.size() && all[end] == all[end - 1] + 1)
      ++end;
    const std::uint32_t first = all[begin];
    text += "slice " + to_string(variables[all[begin] >> 32]) + " 3 " + to_string(first) + " " +
            to_string(first + end - begin) + " 0\n";
    parts += " " + to_string(tensors++);
  }
  if (count == 1)
    return parts;
  text += "concat 0 " + to_string(count) + parts + "\n";
  return " " + to_string(tensors++);
}

bool Graph::addCodelets(Name path, CodeletFileType, Name flags) {
  if (!sources.insert(path).second)
    return false;
  std::istringstream words(flags);
  std::string list;
  std::size_t count = 0;
  for (std::string word; words >> word;)
    if (word != "-O3") // the emulator always optimises; leaving this out shares its cache
      list += " " + quote(word), ++count;
  text += "codelets " + quote(path) + " " + to_string(count) + list + "\n";
  return true;
}

bool Graph::hasCodelet(Name vertex) const {
  const std::string plain = vertex.substr(0, vertex.find('<'));
  const std::string name = plain.substr(plain.rfind(':') + 1);
  for (const std::string &path : sources) {
    std::ostringstream source;
    source << std::ifstream(path).rdbuf();
    for (const char *keyword : {"class ", "struct "})
      if (source.str().find(keyword + name + " ") != std::string::npos)
        return true;
  }
  return false;
}

Tensor Graph::storage(Name kind, const Type &type, ArrayRef<std::size_t> shape, Name name,
                      Name values) {
  Tensor t = blank(type, Shape(shape.begin(), shape.end()));
  for (std::size_t size = product(t.extents, 0, shape.count), k = 0; k < size; ++k)
    t.elements->push_back(variables.size() << 32 | k);
  text += kind + " " + type.name + " " + quote(name) + " 1 " + to_string(t.numElements()) +
          values + "\n";
  variables.push_back(tensors++);
  return t;
}

Tensor Graph::addVariable(const Type &type, ArrayRef<std::size_t> shape, Name name) {
  return storage("variable", type, shape, name, "");
}

Tensor Graph::constant(const Type &type, ArrayRef<std::size_t> shape, Bytes values, Name name) {
  require(std::string(type.name) == values.type.name, "a constant's values have another type");
  return storage("constant", type, shape, name, data(values));
}

Tensor Graph::addConstantHalf(const Type &type, ArrayRef<std::size_t> shape,
                              const std::uint16_t *values, Name name) {
  const std::size_t count = product(Shape(shape.begin(), shape.end()), 0, shape.count);
  return constant(type, shape, {HALF, values, count}, name);
}

void Graph::initial(const Tensor &t, Bytes values) {
  require(std::string(t.type.name) == values.type.name, "initial values have another type");
  require(values.count == t.numElements(), "there is not one initial value for each element");
  const std::string number = tensor(t);
  text += "initial" + number + data(values) + "\n";
  if (t.numElements() == target.getNumTiles() * 24) // perhaps the seeds
    seed = *static_cast<const std::uint32_t *>(values.first);
}

void Graph::setInitialValueHalf(const Tensor &t, ArrayRef<std::uint16_t> values) {
  initial(t, {HALF, values.first, values.count});
}

void Graph::setTileMapping(const Tensor &t, unsigned tile) {
  require(tile < target.getNumTiles(), "no such tile");
  const std::string number = tensor(t);
  text += "map" + number + " 1 0 " + to_string(t.numElements()) + " " + to_string(tile) + "\n";
}

ComputeSet Graph::addComputeSet(Name name) {
  text += "compute_set " + quote(name) + "\n";
  return {computeSets++};
}

VertexRef Graph::addVertex(ComputeSet set, Name vertex) {
  require(hasCodelet(vertex), "unknown vertex type");
  vertices.push_back({set.number, vertex, "", -1, -1, {}});
  return {vertices.size() - 1};
}

void Graph::setFieldSize(FieldRef field, std::size_t size) {
  vertices.at(field.vertex).rows[field.name].resize(size);
}

void Graph::connect(FieldRef field, const Tensor &t) {
  Vertex &vertex = vertices.at(field.vertex);
  require(t.extents.size() < 2, "an edge takes a tensor of rank 0 or 1");
  if (field.row >= 0)
    vertex.rows.at(field.name).at(field.row) = t;
  else if (t.extents.empty())
    vertex.fields += "scalar " + field.name + tensor(t) + " 0\n";
  else
    vertex.fields += "vector " + field.name + tensor(t) + " 0 " + to_string(t.numElements()) + "\n";
}

void Graph::state(Name kind, FieldRef field, Bytes values) {
  vertices.at(field.vertex).fields +=
      kind + " " + field.name + " " + values.type.name + data(values) + "\n";
}

void Graph::setInitialValueHalf(FieldRef field, std::uint16_t value) {
  state("value", field, {HALF, &value, 1});
}

void Graph::setInitialValueHalf(FieldRef field, ArrayRef<std::uint16_t> values) {
  state("values", field, {HALF, values.first, values.count});
}

void Graph::createHostWrite(Name handle, const Tensor &t) {
  const std::string number = tensor(t);
  text += "host_write " + quote(handle) + number + "\n";
}

void Graph::createHostRead(Name handle, const Tensor &t) {
  const std::string number = tensor(t);
  text += "host_read " + quote(handle) + number + "\n";
}

std::string Graph::step(const program::Program &program, std::size_t &count) const {
  std::string line = program.kind;
  if (program.kind == "behaviour") // the engine applies it
    line = "sequence 0";
  else if (program.kind != "copy")
    line += " " + to_string(program.kind == "sequence" ? program.steps.size() : program.number);
  for (const Tensor &t : program.tensors)
    line += tensor(t);
  for (const program::Program &inner : program.steps)
    line += step(inner, count);
  text += line + "\n";
  return " " + to_string(count++);
}

std::string Graph::record(ArrayRef<program::Program> programs) const {
  for (const Vertex &vertex : vertices) {
    require(vertex.tile >= 0 && vertex.cycles >= 0, "a vertex lacks a tile or an estimate");
    std::string fields = vertex.fields;
    for (const auto &[name, rows] : vertex.rows) {
      std::vector<Tensor> flat;
      std::string bounds;
      std::size_t end = 0;
      for (const Tensor &row : rows) {
        require(row.elements != nullptr, "a row is not connected");
        flat.push_back(row.flatten());
        bounds += " " + to_string(end);
        bounds += " " + to_string(end += row.numElements());
      }
      const Tensor joined = rows.empty() ? blank(FLOAT, {0}) : concat(flat, 0);
      fields += "rows " + name + tensor(joined) + " " + to_string(rows.size()) + bounds + "\n";
    }
    text += "vertex " + to_string(vertex.set) + " " + quote(vertex.name) + " " +
            to_string(vertex.tile) + " " + to_string(vertex.cycles) + "\n" + fields;
  }
  std::string list = "programs " + to_string(programs.count);
  std::size_t count = 0;
  for (const program::Program &program : programs)
    list += step(program, count);
  return "ipu-graph 1\ntarget " + to_string(target.ipus) + " " + to_string(target.tiles) +
         " 6 638976\n" + text + list + "\n";
}

} // namespace poplar
