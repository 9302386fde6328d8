// The count of a hardware loop.
#pragma once

using rptsize_t = unsigned short;
