/* The chat module, and its page. */
#include "chat.h"

#include <string.h>

__asm__(".pushsection .rodata\n"
        "chat_page: .incbin \"" CHAT_PAGE "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char chat_page[] __attribute__((visibility("hidden")));

int name_set(name *n, ferry_str text) {
    if (text.len > sizeof n->bytes) return FERRY_ETOOBIG;
    memcpy(n->bytes, text.ptr, n->length = text.len);
    return 0;
}

static int page(ferry_call *call) {
    ferry_http_set_header(call, "Cache-Control", FERRY_STR("no-cache"));
    return ferry_http_respond(call, 200, "text/html; charset=utf-8", ferry_cstr(chat_page));
}

FERRY_MODULE(m) {
    room_register(m);
    member_register(m);
    return ferry_route(m, "GET /chat", page, NULL);
}
