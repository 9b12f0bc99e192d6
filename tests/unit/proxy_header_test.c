/* The PROXY protocol's header, whole, in pieces and damaged. */
#include "shared/codec/proxy_header.h"

#include "shared/base/must.h"
#include "tests/unit/support.h"

#include <stdlib.h>
#include <string.h>

#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }
#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V4_PAIR                                                                                    \
    "\xc0\x00\x02\x01"                                                                             \
    "\x0a\x00\x00\x01"                                                                             \
    "\xff\xfe"                                                                                     \
    "\x00\x50"
#define V6_ADDRESS "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\x01"
#define LONGEST_V6 "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"

static const peer balancer = {{10, 9, 8, 7}, 6, AF_INET};

static const struct {
    ferry_str header;
    const char *address;
    uint16_t port;
} good[] = {
    {BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 65535 0\r\n"), "192.0.2.1", 65535},
    {BYTES("PROXY TCP6 2001:db8::1 ::1 1 443\r\n"), "2001:db8::1", 1},
    {BYTES("PROXY UNKNOWN\r\n"), "10.9.8.7", 6},
    {BYTES("PROXY UNKNOWN " LONGEST_V6 " " LONGEST_V6 " 65535 65535\r\n"), "10.9.8.7", 6},
    {BYTES(V2 "\x21\x11\x00\x0c" V4_PAIR), "192.0.2.1", 65534},
    {BYTES(V2 "\x21\x11\x00\x11" V4_PAIR "\x01\x00\x02h2"), "192.0.2.1", 65534},
    {BYTES(V2 "\x21\x21\x00\x24" V6_ADDRESS V6_ADDRESS "\x00\x07\x00\x50"), "2001:db8::1", 7},
    {BYTES(V2 "\x20\x00\x00\x00"), "10.9.8.7", 6},
    {BYTES(V2 "\x20\x11\x00\x0c" V4_PAIR), "10.9.8.7", 6},
    {BYTES(V2 "\x21\x00\x00\x00"), "10.9.8.7", 6},
    {BYTES(V2 "\x21\x12\x00\x0c" V4_PAIR), "10.9.8.7", 6},
};

static const ferry_str bad[] = {
    BYTES("G"),
    BYTES("\x16\x03"),
    BYTES("PROXY \n"),
    BYTES("PROXY \r\n"),
    BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 1 2\n"),
    BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 1\r\n"),
    BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 1 2 \r\n"),
    BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 1 2\0\r\n"),
    BYTES("PROXY TCP4 192.0.2.1  10.0.0.1 1 2\r\n"),
    BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 65536 2\r\n"),
    BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 01 2\r\n"),
    BYTES("PROXY TCP4 192.0.2.1 10.0.0.1 +1 2\r\n"),
    BYTES("PROXY TCP4 ::1 ::1 1 2\r\n"),
    BYTES("PROXY UDP6 ::1 ::1 1 2\r\n"),
    BYTES("PROXY UNKNOWN " LONGEST_V6 " " LONGEST_V6 " 65535 65535 \r\n"),
    BYTES(V2 "\x11\x11\x00\x0c"),
    BYTES(V2 "\x22\x11\x00\x0c"),
    BYTES(V2 "\x21\x41\x00\x0c"),
    BYTES(V2 "\x21\x13\x00\x0c"),
    BYTES(V2 "\x21\x11\x00\x0b"),
    BYTES(V2 "\x21\x21\x00\x0c"),
};

/* From memory of the exact size, so that a sanitizer sees any read past the end. */
static ptrdiff_t read_exactly(const char *bytes, size_t length, peer *client) {
    char *copy = memcpy(must_alloc(length), bytes, length);
    *client = balancer;
    ptrdiff_t result = proxy_header_read((ferry_str){copy, length}, client);
    free(copy);
    return result;
}

TEST_EACH(a_header_is_read_once_it_is_whole_and_no_further, COUNT_OF(good)) {
    ferry_str header = good[_i].header;
    char followed[256];
    memset(followed, '\n', sizeof followed);
    memcpy(followed, header.ptr, header.len);
    for (size_t length = 1; length <= sizeof followed; length++) {
        peer client;
        bool whole = length >= header.len;
        ck_assert_int_eq(read_exactly(followed, length, &client), whole ? header.len : 0);
        ck_assert_str_eq(peer_address(&client), whole ? good[_i].address : "10.9.8.7");
        ck_assert_uint_eq(client.port, whole ? good[_i].port : balancer.port);
    }
}

TEST_EACH(anything_else_is_refused_and_names_nobody, COUNT_OF(bad)) {
    peer client;
    ck_assert_int_eq(read_exactly(bad[_i].ptr, bad[_i].len, &client), FERRY_EPROTOCOL);
    ck_assert_mem_eq(&client, &balancer, sizeof client);
}

TEST(a_client_on_a_unix_socket_has_no_address) {
    char header[16 + 216] = V2 "\x21\x31\x00\xd8/run/client";
    peer client;
    ck_assert_int_eq(read_exactly(header, sizeof header, &client), sizeof header);
    ck_assert_str_eq(peer_address(&client), "unix");
    ck_assert_uint_eq(client.port, 0);
}
