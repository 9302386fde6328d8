// The emulator does not budget the stack, so these declarations have no effect.
#pragma once

#define DEF_STACK_USAGE(...)
#define DEF_STACK_SIZE_OWN(...)
#define DEF_FUNC_CALL_PTRS(...)
