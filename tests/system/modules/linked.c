/* A module that needs library.c. Unless it is linked with that, it has a missing symbol. */
#include <ferry.h>

int library_answer(void);

static int answer(ferry_call *call) {
    return ferry_put_int(ferry_reply(call), library_answer());
}

FERRY_MODULE(m) {
    return ferry_method(m, "answer", answer, NULL);
}
