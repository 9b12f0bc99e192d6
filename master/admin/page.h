/* What the admin listener says to a request. It knows nothing of sockets. */
#pragma once

#include "master/admin/scrape.h"
#include "shared/base/buffer.h"

enum { PAGE_LONGEST_HEAD = 8192 };

/* An all-zero page has not been asked for. */
typedef struct page {
    buffer output;
    scrape *rest; /* what has yet to be added to the output, or NULL */
    bool chunked;
    bool broken; /* memory was short, so it must not be sent */
} page;

/* Begins the response, unless the request's head is not whole yet. Returns whether it did. */
bool page_answer(page *p, ferry_str request);

/* Adds one piece of the rest to the output. */
void page_continue(page *p);

void page_fini(page *p);
