/* A library that makes ranges with no lock held, not even Python's, so that no lock hides a data race. */
#include "common.h"

int roctxRangePushA(const char *), roctxRangePop(void);

EXPORT void chatter(int ranges) {
    while (ranges--) roctxRangePushA("chatter"), roctxRangePop();
}
