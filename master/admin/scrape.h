/* One moment's metrics in Prometheus's text format, written a piece at a time. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct scrape scrape;

scrape *scrape_new(void);
void scrape_free(scrape *s); /* NULL is harmless */

/* Writes the next few lines, if any. Returns false once all have been written. */
bool scrape_continue(scrape *s, FILE *out);
