/* libFuzzer's entry points. FERRY_FUZZ_TARGET names the target to run. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *name;
    void (*run)(ferry_str input);
} targets[] = {
    {"msgpack", fuzz_msgpack},
    {"rpc", fuzz_rpc},
    {"rpc-client", fuzz_rpc_client},
    {"http", fuzz_http},
    {"websocket", fuzz_websocket},
    {"framing", fuzz_framing},
    {"redis", fuzz_redis},
    {"proxy", fuzz_proxy},
    {"saved", fuzz_saved},
    {"catalog", fuzz_catalog},
    {"ring", fuzz_ring},
    {"bus", fuzz_bus},
    {"tls", fuzz_tls},
};

static void (*chosen)(ferry_str input);

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    const char *name = getenv("FERRY_FUZZ_TARGET");
    for (size_t i = 0; name && i < COUNT_OF(targets); i++)
        if (strcmp(name, targets[i].name) == 0) chosen = targets[i].run;
    if (chosen) return 0;
    fputs("fuzz: FERRY_FUZZ_TARGET must name a file in tests/fuzz/seeds\n", stderr);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    chosen((ferry_str){(const char *)bytes, length});
    return 0;
}

static void print_escaped(const char *label, ferry_str bytes) {
    fputs(label, stdout);
    while (bytes.len) {
        uint8_t byte = input_byte(&bytes);
        printf(byte >= ' ' && byte <= '~' && byte != '\\' ? "%c" : "\\x%02x", byte);
    }
    putchar('\n');
}

void fuzz_expect_same(ferry_str expected, ferry_str found) {
    if (text_equal(expected, found)) return;
    print_escaped("expected: ", expected);
    print_escaped("found:    ", found);
    fflush(stdout);
    abort();
}

void fuzz_start(int (*init)(ferry_module *m), const char *setting) {
    const char *const settings[] = {"max_message=200",
                                    "max_depth=4",
                                    "max_head=256",
                                    "max_fragments=8",
                                    "bus_size=64KiB",
                                    "task_queue=16",
                                    "table_capacity=8",
                                    "table_entry_size=64",
                                    "max_handles=16",
                                    setting,
                                    NULL};
    MUST(ferry_harness_start(init, settings) == 0);
}
