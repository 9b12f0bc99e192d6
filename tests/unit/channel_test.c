/* Channels: order, size, descriptors, a full socket, and a peer that goes away. */
#include "shared/ipc/channel.h"
#include "shared/ipc/descriptor.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

static uv_loop_t loop;
static channel *sender, *receiver;
static unsigned received, ends;
static size_t (*length_of)(unsigned number);
static int descriptors_at_start;

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static unsigned descriptors_of(unsigned number) {
    return number % 50 == 7 ? CHANNEL_FDS : number % 2;
}

static size_t short_length(unsigned number) {
    return number;
}

/* Crosses the size from which a body travels in a memfd, and goes far beyond it. */
static size_t long_length(unsigned number) {
    return number == 57 ? 5 << 20 : PACKET_BYTES - 30 + number;
}

static void check_message(message *m, void *arg) {
    if (!m) {
        ends++;
        return;
    }
    REQUIRE(!ends && m->type == MESSAGE_OFFER && ferry_get_u32(&m->body) == received);
    REQUIRE(text_equal(ferry_get_str(&m->body), repeated((char)received, length_of(received))));
    REQUIRE(!ferry_end(&m->body) && m->fds.count == descriptors_of(received));
    eventfd_t mark;
    REQUIRE(!m->fds.count ||
            (!eventfd_read(m->fds.fd[m->fds.count - 1], &mark) && mark == received));
    received++;
    if (!arg) return;
    channel_free(receiver);
    receiver = NULL;
}

static void send_messages(channel *c, unsigned count) {
    for (unsigned number = 0; number < count; number++) {
        int mark = eventfd(number, EFD_NONBLOCK), fds[CHANNEL_FDS];
        for (int i = 0; i < CHANNEL_FDS; i++) fds[i] = mark;
        ferry_out *body = packed_int(number);
        ferry_put_bin(body, repeated((char)number, length_of(number)));
        REQUIRE(!channel_send(c, MESSAGE_OFFER, body, fds, descriptors_of(number)));
        close(mark);
    }
}

static void open_pair(size_t (*lengths)(unsigned number), bool one_message_only) {
    int ends_of_pair[2];
    length_of = lengths;
    REQUIRE(!uv_loop_init(&loop));
    descriptors_at_start = open_descriptors();
    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends_of_pair));
    sender = channel_new(&loop, ends_of_pair[0], check_message, NULL);
    receiver = channel_new(&loop, ends_of_pair[1], check_message, one_message_only ? &loop : NULL);
}

static void close_pair(void) {
    channel_free(sender);
    channel_free(receiver);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(open_descriptors(), descriptors_at_start);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
}

TEST_EACH(messages_keep_their_order_and_descriptors_through_a_full_socket, 2) {
    open_pair(_i ? long_length : short_length, false);
    setsockopt(channel_socket(sender), SOL_SOCKET, SO_SNDBUF, &(int){_i ? 100000 : 1}, sizeof(int));
    send_messages(sender, 100);
    ck_assert(!channel_flushed(sender));
    while (received < 100) uv_run(&loop, UV_RUN_ONCE);
    ck_assert(channel_flushed(sender) && !ends);
    close_pair();
}

/* With unread input at the peer's end, the kernel reports a reset ahead of its messages. */
TEST_EACH(a_peers_last_words_come_before_its_end, 2) {
    open_pair(short_length, false);
    send_messages(receiver, _i);
    send_messages(sender, 40);
    channel_free(sender);
    sender = NULL;
    uv_run(&loop, UV_RUN_DEFAULT);
    channel_drain(receiver);
    ck_assert(received == 40 && ends == 1);
    close_pair();
}

TEST(a_receiver_may_free_its_channel_and_the_rest_is_dropped) {
    open_pair(long_length, true);
    send_messages(sender, 20);
    while (!ends) uv_run(&loop, UV_RUN_ONCE);
    send_messages(sender, 2);
    ck_assert(received == 1 && channel_flushed(sender));
    close_pair();
}

TEST(a_paused_channel_delivers_nothing) {
    open_pair(short_length, false);
    send_messages(sender, 3);
    channel_pause(receiver);
    channel_drain(receiver);
    ck_assert_uint_eq(received, 0);
    channel_resume(receiver);
    channel_drain(receiver);
    ck_assert_uint_eq(received, 3);
    close_pair();
}

TEST(a_descriptor_that_only_names_a_path_is_not_counted_as_free) {
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    ck_assert(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, before.rlim_max}));
    int room = 0;
    for (int fd = 0; fd < 48; fd++) room += fcntl(fd, F_GETFD) < 0;
    for (; room >= 0; room--) {
        ck_assert_uint_eq(fd_count_free(48), room);
        ck_assert((open("/", O_PATH) >= 0) == (room > 0));
    }
    setrlimit(RLIMIT_NOFILE, &before);
}
