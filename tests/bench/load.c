/* The load generator: plays a script on many connections.
 *
 *     load ADDRESS[,ADDRESS] SCRIPT[,SCRIPT] CONNECTIONS each|churn|broadcast clear|tls|resume
 *          spin|sleep
 *
 * A second address or script is for all connections but the first.
 *
 * It greets on every connection and prints "ready". Each line of input, "SECONDS RATE", then starts
 * a run and is answered by a line of JSON. At rate 0 a connection asks again as soon as it has its
 * reply. At any other rate batches fall due on a fixed schedule and are timed from then, however
 * late they leave. A run of 0 seconds asks once on every connection. */
#include "tests/bench/client.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>

enum { GREETINGS_AT_ONCE = 64, EVENTS_AT_ONCE = 64, SILENCE_SECONDS = 20, LONGEST_US = 1000000 };

enum pattern {
    PATTERN_EACH,      /* every connection asks for itself */
    PATTERN_CHURN,     /* connect, greet, close */
    PATTERN_BROADCAST, /* the first connection asks, and all get the reply */
};

struct load {
    struct script first_script, script;
    enum pattern pattern;
    struct address first_address, address;
    SSL_CTX *tls;
    bool resumes; /* each connection takes up the TLS session of the one that it replaces */
    bool spins;   /* so that the server never pays for waking this process */
    int epoll;
    size_t count;
    struct client *clients;
    struct client **idle; /* a queue; the other clients wait for replies */
    size_t idle_first, idle_count;
    uint64_t heard_ns;
};

struct run {
    uint64_t start_ns, end_ns;
    double interval_ns;
    uint64_t asked, answered, longest_ns;
    uint32_t *waits; /* a histogram, by microsecond */
};

static uint64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void *array_new(size_t count, size_t size) {
    void *array = calloc(count, size);
    if (!array) err(1, "calloc");
    return array;
}

static void idle_push(struct load *load, struct client *client) {
    load->idle[(load->idle_first + load->idle_count++) % load->count] = client;
}

static struct client *idle_pop(struct load *load) {
    load->idle_count--;
    return load->idle[load->idle_first++ % load->count];
}

static void load_connect(struct load *load, struct client *client) {
    bool first = client == load->clients;
    client_open(client, load->epoll, first ? &load->first_address : &load->address, load->tls);
    client_ask(client, first ? &load->first_script.greeting : &load->script.greeting);
}

/* Begins the next batch if it is due and a connection is free for it. */
static bool run_ask(struct run *run, struct load *load) {
    bool broadcast = load->pattern == PATTERN_BROADCAST;
    if (load->idle_count < (broadcast ? load->count : 1)) return false;
    uint64_t now = clock_ns(), due = now;
    if (run->interval_ns > 0) {
        due = run->start_ns + (uint64_t)((double)run->asked * run->interval_ns);
        if (due > now || due >= run->end_ns) return false;
    } else if (now >= run->end_ns && run->asked >= load->count) {
        return false;
    }
    do {
        struct client *client = idle_pop(load);
        if (load->pattern == PATTERN_CHURN)
            load_connect(load, client);
        else if (client == load->clients)
            client_ask(client, &load->first_script.batch);
        else if (broadcast)
            client_expect(client, &load->script.batch);
        else
            client_ask(client, &load->script.batch);
        client->due_ns = due;
        run->asked++;
    } while (broadcast && load->idle_count);
    return true;
}

static void run_record(struct run *run, uint64_t wait_ns) {
    run->answered++;
    run->waits[wait_ns / 1000 < LONGEST_US ? wait_ns / 1000 : LONGEST_US]++;
    if (wait_ns > run->longest_ns) run->longest_ns = wait_ns;
}

/* Rounds up, to the end of the histogram's bucket. */
static uint64_t run_percentile_us(const struct run *run, double share) {
    uint64_t seen = 0;
    for (uint64_t us = 0; us < LONGEST_US; us++) {
        seen += run->waits[us];
        if ((double)seen >= share * (double)run->answered) return us + 1;
    }
    return run->longest_ns / 1000;
}

/* A load that sleeps wakes when its next batch falls due. */
static long load_patience_ns(const struct load *load, const struct run *run) {
    if (run && load->spins) return 0;
    if (!run || run->interval_ns <= 0) return 100000000;
    uint64_t interval = run->interval_ns < 1 ? 1 : (uint64_t)run->interval_ns;
    return (long)(interval - (clock_ns() - run->start_ns) % interval);
}

/* Takes in what has arrived. `run` is NULL during the greetings. */
static void load_poll(struct load *load, struct run *run) {
    struct epoll_event events[EVENTS_AT_ONCE];
    struct timespec patience = {0, load_patience_ns(load, run)};
    int ready = epoll_pwait2(load->epoll, events, EVENTS_AT_ONCE, &patience, NULL);
    if (ready < 0 && errno != EINTR) err(1, "epoll_wait");
    for (int i = 0; i < ready; i++) {
        struct client *client = events[i].data.ptr;
        if (!client_advance(client, events[i].events)) continue;
        load->heard_ns = clock_ns();
        if (load->resumes) client_keep_session(client);
        if (load->pattern == PATTERN_CHURN) client_close(client);
        idle_push(load, client);
        if (!run) continue;
        run_record(run, load->heard_ns - client->due_ns);
        run_ask(run, load);
    }
    if (ready <= 0 && (clock_ns() - load->heard_ns) / 1000000000 >= SILENCE_SECONDS)
        errx(1, "no reply for %d s", SILENCE_SECONDS);
}

static void load_greet(struct load *load) {
    load->heard_ns = clock_ns();
    for (size_t opened = 0; load->idle_count < load->count; load_poll(load, NULL))
        while (opened < load->count && opened - load->idle_count < GREETINGS_AT_ONCE)
            load_connect(load, &load->clients[opened++]);
}

static void load_run(struct load *load, double seconds, double rate) {
    struct run run = {.waits = array_new(LONGEST_US + 1, sizeof *run.waits),
                      .interval_ns = rate > 0 ? 1e9 / rate : 0};
    load->heard_ns = run.start_ns = clock_ns();
    run.end_ns = run.start_ns + (uint64_t)(seconds * 1e9);
    for (;;) {
        while (run_ask(&run, load)) continue;
        if (run.answered == run.asked && clock_ns() >= run.end_ns) break;
        load_poll(load, &run);
    }
    uint64_t elapsed_ns = clock_ns() - run.start_ns;
    printf("{\"batches\": %" PRIu64 ", \"elapsed_ns\": %" PRIu64 ", \"p50_us\": %" PRIu64
           ", \"p99_us\": %" PRIu64 ", \"p999_us\": %" PRIu64 ", \"longest_us\": %" PRIu64 "}\n",
           run.answered, elapsed_ns, run_percentile_us(&run, 0.5), run_percentile_us(&run, 0.99),
           run_percentile_us(&run, 0.999), run.longest_ns / 1000);
    free(run.waits);
}

/* One choice of each algorithm, so that every server does the same work. */
static SSL_CTX *tls_new(void) {
    SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set1_groups_list(tls, "X25519"))
        errx(1, "cannot set up TLS");
    SSL_CTX_set_read_ahead(tls, 1);
    return tls;
}

int main(int argc, char **argv) {
    if (argc != 7)
        errx(2, "usage: ADDRESS[,ADDRESS] SCRIPT[,SCRIPT] CONNECTIONS each|churn|broadcast "
                "clear|tls|resume spin|sleep");
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    static struct load load;
    char *addresses = argv[1], *scripts = argv[2];
    load.first_address = address_parse(strsep(&addresses, ","));
    load.address = addresses ? address_parse(addresses) : load.first_address;
    load.first_script = script_load(strsep(&scripts, ","));
    load.script = scripts ? script_load(scripts) : load.first_script;
    load.count = strtoul(argv[3], NULL, 10);
    if (!load.count) errx(2, "CONNECTIONS must be a positive number");
    if (!strcmp(argv[4], "churn")) load.pattern = PATTERN_CHURN;
    if (!strcmp(argv[4], "broadcast")) load.pattern = PATTERN_BROADCAST;
    load.resumes = !strcmp(argv[5], "resume");
    if (load.resumes || !strcmp(argv[5], "tls")) load.tls = tls_new();
    prctl(PR_SET_TIMERSLACK, 1);
    load.spins = !strcmp(argv[6], "spin");
    load.clients = array_new(load.count, sizeof(struct client));
    load.idle = array_new(load.count, sizeof(struct client *));
    load.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (load.epoll < 0) err(1, "epoll_create1");

    load_greet(&load);
    puts("ready");
    for (char line[64], *rest; fgets(line, sizeof line, stdin);) {
        double seconds = strtod(line, &rest);
        load_run(&load, seconds, strtod(rest, NULL));
    }
    return 0;
}
