/* Writes responses. */
#pragma once

#include "worker/protocols/http/exchange.h"

/* Adds a header line, which must be sound. */
int response_add_field(exchange *x, ferry_str name, ferry_str value);

/* Sends the status, the header lines and a whole body. */
void response_send(exchange *x, ferry_str body);

/* Sends only the head, for a body that is framed as `output` says. */
void response_send_head(exchange *x, exchange_output output, uint64_t length);

/* Sends a line of text in place of whatever the module has prepared. */
void response_send_error(exchange *x, int status, ferry_str text);

/* Whether the response may have a body, given the request's method and the status. */
bool response_has_body(const exchange *x);

/* The body that a suspended call has ended with. */
ferry_str response_body_of(exchange *x, const ferry_call *call, ferry_str outcome);

/* Gives a body of msgpack values its type, unless it has one. */
void response_type_values(exchange *x);
