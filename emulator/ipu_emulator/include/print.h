// printf from a codelet goes to Python's sys.stdout when the run ends.
#pragma once

#include <stdio.h>
