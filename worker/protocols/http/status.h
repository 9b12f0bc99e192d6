/* The two lines that start every response. */
#pragma once

#include <ferry.h>

enum { DATE_LINE_BYTES = 37 };

/* "HTTP/1.1 404 Not Found\r\n", for a status from 100 to 599; valid until the next call. */
ferry_str status_line(int status);

/* "Date: Sun, 06 Nov 1994 08:49:37 GMT\r\n", for the present second. */
const char *status_date_line(void);
