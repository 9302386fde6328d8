#pragma once

#define CTXT_WORKERS __IPU_EMULATOR_WORKERS__
