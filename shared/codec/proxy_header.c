/* Reads both versions of the PROXY protocol's header. Version 2's extensions are skipped. */
#include "shared/codec/proxy_header.h"

#include "shared/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

#define TEXT_SIGNATURE FERRY_STR("PROXY ")
#define BINARY_SIGNATURE FERRY_STR("\r\n\r\n\0\r\nQUIT\n")

enum { LONGEST_LINE = 107, BINARY_FIXED_BYTES = 16 };
enum { COMMAND_LOCAL = 0x20, COMMAND_PROXY = 0x21 };
enum { FAMILY_UNKNOWN, FAMILY_INET, FAMILY_INET6, FAMILY_UNIX };
enum { TRANSPORT_UNKNOWN, TRANSPORT_STREAM, TRANSPORT_DATAGRAM };

static bool may_start_with(ferry_str bytes, ferry_str signature) {
    return memcmp(bytes.ptr, signature.ptr, MIN(bytes.len, signature.len)) == 0;
}

static bool field_is_address(char **rest, int family, uint8_t *address) {
    const char *field = strsep(rest, " ");
    return field && inet_pton(family, field, address) == 1;
}

static bool field_is_port(char **rest, uint16_t *port) {
    const char *field = strsep(rest, " ");
    if (!field || !field[0] || field[strspn(field, "0123456789")]) return false;
    unsigned long number = strtoul(field, NULL, 10);
    *port = (uint16_t)number;
    return number <= UINT16_MAX && (field[0] != '0' || !field[1]);
}

/* Cuts the line up as it goes. */
static bool line_read(char *rest, peer *client) {
    const char *kind = strsep(&rest, " ");
    if (!strcmp(kind, "UNKNOWN")) return true;
    peer from = {.family = !strcmp(kind, "TCP4") ? AF_INET : AF_INET6}, to;
    bool good = (from.family == AF_INET || !strcmp(kind, "TCP6")) &&
                field_is_address(&rest, from.family, from.address) &&
                field_is_address(&rest, from.family, to.address) &&
                field_is_port(&rest, &from.port) && field_is_port(&rest, &to.port) && !rest;
    if (good) *client = from;
    return good;
}

static ptrdiff_t text_header_read(ferry_str bytes, peer *client) {
    const char *end = memchr(bytes.ptr, '\n', MIN(bytes.len, LONGEST_LINE));
    if (!end) return bytes.len < LONGEST_LINE ? 0 : FERRY_EPROTOCOL;
    size_t length = (size_t)(end - bytes.ptr) + 1;
    if (end[-1] != '\r' || memchr(bytes.ptr, 0, length)) return FERRY_EPROTOCOL;
    char line[LONGEST_LINE];
    memcpy(line, bytes.ptr, length);
    line[length - 2] = '\0';
    return line_read(line + TEXT_SIGNATURE.len, client) ? (ptrdiff_t)length : FERRY_EPROTOCOL;
}

static uint16_t big_endian(const uint8_t *at) {
    return (uint16_t)(at[0] << 8 | at[1]);
}

/* The addresses are the source's and the destination's, and then their ports, if they have any. */
static ptrdiff_t binary_header_read(ferry_str bytes, peer *client) {
    static const struct {
        uint16_t family;
        size_t width, total;
    } forms[] = {[FAMILY_INET] = {AF_INET, 4, 12},
                 [FAMILY_INET6] = {AF_INET6, 16, 36},
                 [FAMILY_UNIX] = {AF_UNIX, 0, 216}};
    if (bytes.len < BINARY_FIXED_BYTES) return 0;
    const uint8_t *fixed = (const uint8_t *)bytes.ptr + BINARY_SIGNATURE.len,
                  *addresses = fixed + 4;
    unsigned command = fixed[0], family = fixed[1] >> 4, transport = fixed[1] & 15;
    size_t rest = big_endian(fixed + 2);
    bool sound =
        family <= FAMILY_UNIX && transport <= TRANSPORT_DATAGRAM && rest >= forms[family].total;
    if (command != COMMAND_LOCAL && (command != COMMAND_PROXY || !sound)) return FERRY_EPROTOCOL;
    if (bytes.len < BINARY_FIXED_BYTES + rest) return 0;

    if (command == COMMAND_PROXY && family != FAMILY_UNKNOWN && transport == TRANSPORT_STREAM) {
        size_t width = forms[family].width;
        *client = (peer){.family = forms[family].family,
                         .port = width ? big_endian(addresses + 2 * width) : 0};
        memcpy(client->address, addresses, width);
    }
    return (ptrdiff_t)(BINARY_FIXED_BYTES + rest);
}

ptrdiff_t proxy_header_read(ferry_str bytes, peer *client) {
    if (may_start_with(bytes, TEXT_SIGNATURE)) return text_header_read(bytes, client);
    if (may_start_with(bytes, BINARY_SIGNATURE)) return binary_header_read(bytes, client);
    return FERRY_EPROTOCOL;
}
