// How a field's address and size are encoded on the IPU.
#pragma once

namespace poplar {
namespace layout {
enum class Vector {
  NotAVector = -1,
  Span,
  ShortSpan,
  OnePtr,
  ScaledPtr32,
  ScaledPtr64,
  ScaledPtr128
};
enum class VectorList { NotAVector = -1, OnePtr, ScaledPtr32, ScaledPtr64, DeltaN, DeltaNElements };
} // namespace layout

enum class VectorLayout {
  SPAN,
  SHORT_SPAN,
  ONE_PTR,
  SCALED_PTR32,
  SCALED_PTR64,
  SCALED_PTR128,
  COMPACT_PTR
};
enum class VectorListLayout { DELTAN, DELTANELEMENTS, COMPACT_DELTAN };
} // namespace poplar
