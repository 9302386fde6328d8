// The vector layouts of the Mk2, for code that chooses among them.
#pragma once

#define VECTOR_AVAIL_SPAN 1
#define VECTOR_AVAIL_SHORT_SPAN 1
#define VECTOR_AVAIL_ONE_PTR 1
#define VECTOR_AVAIL_SCALED_PTR128 1
#define VECTORLIST_AVAIL_DELTANELEMENTS 1
