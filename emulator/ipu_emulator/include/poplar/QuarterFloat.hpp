// fp8 is not emulated. These declarations let the other vertices in a file compile; a vertex that
// has a quarter edge, or converts a quarter, is refused.
#pragma once

#include <poplar/HalfFloat.hpp>

class quarter {
  unsigned char bits;
};

struct quarter_metadata {
  enum Format { f152, f143 };
  Format fmt;
  signed char scale;
};

namespace poplar {
using ::quarter;
using ::quarter_metadata;
using MetadataType = unsigned char;
quarter_metadata unpackMetadata(const MetadataType *metadata);
half toHalf(quarter value, quarter_metadata metadata);
float toFloat(quarter value, quarter_metadata metadata);
quarter toQuarter(float value, quarter_metadata metadata, bool nanOnOverflow = false);
} // namespace poplar
