/* `ferry top`: asks for the status again and again, and owns the terminal meanwhile. */
#include "master/cli/top.h"

#include "master/cli/remote.h"
#include "master/cli/status.h"
#include "master/cli/status_table.h"
#include "master/cli/top_view.h"
#include "shared/base/clock.h"
#include "shared/base/must.h"
#include "shared/config/setting.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>
#include <unistd.h>

/* The other screen, no cursor and no wrapping; and back. */
#define SCREEN_ENTER "\033[?1049h\033[?25l\033[?7l"
#define SCREEN_LEAVE "\033[?7h\033[?25h\033[?1049l"

enum { DEFAULT_INTERVAL_MS = 1000, FIRST_INTERVAL_MS = 250, PLAIN_WIDTH = 160 };

static const struct order {
    char key;
    const char *by, *help;
} orders[] = {
    {'s', "p99", "by [s]lowest; c calls, f failures, l load, q quit"},
    {'c', "rate", "by [c]alls; s slowest, f failures, l load, q quit"},
    {'f', "failure_rate", "by [f]ailures; s slowest, c calls, l load, q quit"},
    {'l', "load", "by [l]oad; s slowest, c calls, f failures, q quit"},
};

static struct {
    question question;
    uint64_t interval;
    bool once, unicode;
    const struct order *order;
    history history;
    problem trouble; /* why the last status did not come */
    struct termios cooked, raw;
} top = {.interval = DEFAULT_INTERVAL_MS, .order = orders};

static int top_read_flags(invocation *called) {
    static const setting interval = {.type = SETTING_DURATION, .least = 50, .most = 3600000};
    problem *p = &called->problem, cause = {""};
    flag_reader r = {.words = called->words, .known = called->command->flags()};
    top.question = remote_question(called->command);
    int status;
    while ((status = flags_next(&r, p)) > 0 && !remote_apply_flag(&top.question, &r, p)) {
        const char *name = r.flag->name;
        top.once |= !strcmp(name, "--once");
        if (!strcmp(name, "--interval") && setting_parse(&interval, r.value, &top.interval, &cause))
            return problem_set(p, "--interval: %s", cause.text);
    }
    return status;
}

static bool top_sample(void) {
    top.trouble.text[0] = 0;
    answer a = exchange_ask(&top.question, &top.trouble);
    if (!a.succeeded) problem_set(&top.trouble, "the server refused");
    json_object *status = a.succeeded ? status_parse(a.text, &top.trouble) : NULL;
    free(a.text);
    if (status) history_add(&top.history, status);
    return status;
}

static void screen_switch(bool ours) {
    const char *codes = ours ? SCREEN_ENTER : SCREEN_LEAVE;
    tcsetattr(STDIN_FILENO, TCSANOW, ours ? &top.raw : &top.cooked);
    if (write(STDOUT_FILENO, codes, strlen(codes)) < 0) _exit(EXIT_FAILURE);
}

/* Gives the terminal back and lets the signal act. After a stop, it carries on. */
static void on_signal(int number) {
    if (number == SIGWINCH) return; /* it has interrupted the wait, which is enough */
    int saved = errno;
    struct sigaction ours;
    screen_switch(false);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(number);
    sigaction(number, &ours, NULL);
    screen_switch(true);
    errno = saved;
}

static void screen_take(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGTSTP, SIGWINCH};
    top.raw = top.cooked;
    top.raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    top.raw.c_cc[VMIN] = 1;
    const struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_NODEFER | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(signals); i++) sigaction(signals[i], &ours, NULL);
    setvbuf(stdout, NULL, _IOFBF, 0);
    screen_switch(true);
}

/* Writes over the last frame line by line, which does not flicker. */
static void screen_draw(void) {
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    view v = {size.ws_col ? size.ws_col : 80U, (size.ws_row ? size.ws_row : 24U) - 1, top.unicode,
              top.order->by};
    char *frame = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&frame, &length);
    MUST(out);
    if (top.history.point_count) view_print(out, &v, &top.history);
    MUST(fclose(out) == 0);
    char *rest = frame;
    for (size_t row = 1; row <= v.height; row++)
        printf("\033[%zuH\033[K%s", row, rest ? strsep(&rest, "\n") : "");
    printf("\033[%zuH\033[K\033[7m", v.height + 1);
    status_print_cut(stdout, top.trouble.text[0] ? top.trouble.text : top.order->help, v.width);
    fputs("\033[m", stdout);
    fflush(stdout);
    free(frame);
}

/* Returns false to quit. */
static bool keys_wait(uint64_t patience) {
    char key;
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, (int)patience) <= 0)
        return true;
    if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q') return false;
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (key == orders[i].key) top.order = &orders[i];
    return true;
}

/* A server that goes away is waited for. */
static void top_follow(void) {
    screen_take();
    uint64_t next = clock_ms() + MIN(top.interval, FIRST_INTERVAL_MS);
    for (uint64_t now = clock_ms(); keys_wait(next > now ? next - now : 0); now = clock_ms()) {
        if (clock_ms() >= next) {
            top_sample();
            next = clock_ms() + top.interval;
        }
        screen_draw();
    }
    screen_switch(false);
}

static bool top_print_once(void) {
    poll(NULL, 0, (int)top.interval);
    if (!top_sample()) return false;
    if (!top.history.point_count) return !problem_set(&top.trouble, "the server has restarted");
    view_print(stdout, &(view){PLAIN_WIDTH, SIZE_MAX, top.unicode, top.order->by}, &top.history);
    return true;
}

int top_run(invocation *called) {
    if (top_read_flags(called)) return EXIT_USAGE;
    top.unicode = setlocale(LC_CTYPE, "") && !strcmp(nl_langinfo(CODESET), "UTF-8");
    bool live = !top.once && isatty(STDOUT_FILENO) && !tcgetattr(STDIN_FILENO, &top.cooked);
    bool succeeded = top_sample() && (live || top_print_once());
    if (succeeded && live) top_follow();
    history_clear(&top.history);
    if (!succeeded) called->problem = top.trouble;
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
