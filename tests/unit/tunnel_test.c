/* A TLS connection whose transport takes its bytes a few at a time. */
#include "tests/unit/support.h"
#include "worker/connection/tunnel.h"
#include "worker/pipeline/pipeline.h"
#include "worker/tls/parcel.h"

#include <unistd.h>

static ferry_ctx *opened;
static ferry_client *client;
static tls_record_layer far;
static buffer partial, heard;

static int on_open(ferry_ctx *ctx) {
    opened = ctx;
    return 0;
}

static void on_flushed(ferry_future future, void *arg) {
    trace("flushed:%s", ferry_error_name(ferry_status(future)));
}

static int init(ferry_module *m) {
    FERRY_HANDLER(m, "echo", .open = on_open, .read = echo_read);
    return ferry_pipeline(m, "echo", "echo");
}

static void connect_slowly(void) {
    client = ferry_client_connect("echo");
    ferry_client_allow(client, 0);
    far =
        (tls_record_layer){.cipher = CIPHER_AES_128, .tls13 = true, .fragment = TLS_RECORD_CONTENT};
    problem why = {""};
    int parcel = parcel_new(STDERR_FILENO, &far, "version\0test\0"), copy = dup(parcel);
    ck_assert_int_eq(close(tunnel_unpack(opened->conn, parcel, &why)), 0);
    ck_assert_str_eq(ferry_tls_info(opened, "version"), "test");
    ck_assert_int_eq(parcel_open(copy, &(tls_record_layer){0}, &(char *){NULL}, &why), -1);
}

static void take(size_t most) {
    static char plain[2 * TLS_RECORD_CONTENT];
    ferry_client_allow(client, most);
    size_t length = tls_record_open(&far, &partial, ferry_client_take(client), plain);
    REQUIRE(!buffer_append(&heard, plain, length) && far.input != TLS_RECORD_INPUT_BROKEN);
}

TEST_EACH(close_notify_follows_all_output_however_slowly_it_goes, 2) {
    START(init);
    connect_slowly();
    ferry_write(opened, repeated('a', 150000));
    ferry_listen(ferry_flushed(opened), on_flushed, NULL);
    (_i ? ferry_close : ferry_shutdown)(opened);
    for (int steps = 0; buffer_length(&heard) < 150000; steps++) {
        ASSERT_TRACE("");
        REQUIRE(steps < 10000);
        take(buffer_length(&heard) < 147000 ? 1000 : 1);
    }
    ASSERT_BYTES(buffer_bytes(&heard), repeated('a', 150000));
    ASSERT_TRACE("flushed:ok");
    for (int left = TLS_RECORD_HEADER + 3 + CIPHER_TAG; left--; take(1))
        ck_assert_int_eq(far.input, TLS_RECORD_INPUT_OPEN);
    ck_assert_int_eq(far.input, TLS_RECORD_INPUT_ENDED);
    ck_assert_uint_eq(tunnel_buffered(opened->conn), 0);
}

TEST(a_reader_is_not_idle_while_it_takes_what_was_sealed_at_once) {
    START(init, "idle_timeout=1s");
    connect_slowly();
    ferry_write(opened, repeated('a', 60000));
    for (int steps = 0; steps < 50; steps++) {
        ferry_harness_advance(100);
        take(1000);
    }
    ck_assert(ferry_is_open(opened));
    ferry_harness_advance(1100);
    ck_assert(!ferry_is_open(opened));
}

TEST(sealed_output_counts_towards_max_worker_buffers) {
    START(init, "max_worker_buffers=100KiB");
    connect_slowly();
    ferry_write(opened, repeated('a', 60000));
    ferry_harness_advance(1);
    ck_assert(ferry_client_is_closed(client));
}
