/* Leads a request through its guards and its route, and ends the exchange. Any of these may free
 * the exchange; the handler's slot tells. */
#pragma once

#include "worker/protocols/http/exchange.h"

/* The head is whole. */
void serve_begin(exchange *x);

/* The body is whole too. */
void serve_route(exchange *x);

/* Answers for a receiver that has failed or has given a status, and returns whether it did. */
bool serve_receiver_verdict(exchange *x);

/* Answers a request that cannot be served, and closes the connection. */
void serve_refuse(exchange *x, refusal why);
void serve_refuse_body(exchange *x); /* for its size */

/* The response has been written. */
void serve_end(exchange *x);

/* Adds a handler behind `after` for this request. Its `open` can see the request. */
ferry_ctx *serve_add_handler(exchange *x, ferry_ctx *after, const char *name);

/* The same behind "http", until the response ends. */
ferry_ctx *serve_add_guest(exchange *x, const handler *h);

/* The innermost handler that was added for this request, if it is still there. */
ferry_ctx *serve_find_guest(const exchange *x);

/* Whether the route may still hand the response over to a handler. If not, it is told why. */
bool serve_may_hand_over(exchange *x);

/* Sets the idle limit for the time between requests. */
void serve_set_idle_timeout(ferry_ctx *http);
