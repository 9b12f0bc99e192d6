/* Prints the man page from the tables of commands, flags and settings. */
#include "master/cli/command.h"

#include <stdio.h>
#include <stdlib.h>

static const char opening[] =
    ".TH FERRY 1 \"\" \"ferry " FERRY_VERSION "\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "ferry \\- application server for native network services\n"
    ".SH SYNOPSIS\n"
    ".B ferry\n"
    ".IR COMMAND \" [\" FLAG ]...\n"
    ".SH DESCRIPTION\n"
    "ferry runs modules, which are shared objects, on every core. It moves slow work off the\n"
    "event loops, contains crashes, and deploys new code without closing a connection.\n";

static const char closing[] =
    ".SH SIGNALS\n"
    ".TP\n.B HUP\nReload.\n"
    ".TP\n.B USR2\nUpgrade.\n"
    ".TP\n.B USR1\nReopen the log.\n"
    ".TP\n.BR TERM \", \" INT \", \" QUIT\nStop gracefully. A second INT stops at once.\n"
    ".SH EXIT STATUS\n"
    "0 for success, 1 for a failure, 2 for an unknown command or a misused flag, and 3 from a\n"
    "server that stopped with work unfinished.\n"
    ".SH EXAMPLES\n"
    ".nf\n"
    "ferry run \\-\\-module demo \\-\\-listen rpc://127.0.0.1:7000\n"
    "ferry call rpc://127.0.0.1:7000 add 1 2\n"
    ".fi\n"
    ".SH SEE ALSO\n"
    "The manual, in\n.I share/doc/ferry\nunder the prefix that ferry is installed in.\n";

/* Prints `text` so that none of it is taken for roff, between two pieces that are. */
static void print(const char *before, const char *text, const char *after) {
    printf("%s\\&", before);
    for (; *text; text++) {
        if (*text == '-' || *text == '\\') putchar('\\');
        if (*text != '`') putchar(*text == '\\' ? 'e' : *text);
    }
    fputs(after, stdout);
}

static void print_command(const command *c) {
    print(".SS ferry ", c->name, "");
    if (c->operands) print(" ", c->operands, "");
    print("\n", c->summary, ".\n");
    for (const flag *f = c->flags ? c->flags() : NULL; f && f->name; f++) {
        print(".TP\n\\fB", f->name, "\\fR");
        if (f->value) print(" \\fI", f->value, "\\fR");
        print("\n", f->description, ".\n");
    }
}

static void print_setting(const setting *s) {
    if (s->section) print(".SS ", s->section, "\n");
    print(".TP\n\\fB", s->name, "\\fR");
    print(" (", setting_range(s).text, "");
    print("; default: ", s->automatic ? s->automatic : s->initial ? s->initial : "none", ")\n");
    print("", s->description, ".\n");
    if (s->zero) print("0 means ", s->zero, ".\n");
    if (s->per_listener) puts("Each listener may have its own.");
    if (s->needs_restart) puts("A change needs a restart.");
}

int main(void) {
    fputs(opening, stdout);
    puts(".SH COMMANDS");
    for (const command *c = commands; c->name; c++) print_command(c);
    puts(".SH SETTINGS\n"
         "The configuration file is YAML. It has the lists\n.B modules\nand\n.BR listen ,\n"
         "and these keys.");
    for (size_t i = 0; i < setting_count; i++) print_setting(&settings[i]);
    fputs(closing, stdout);
    return fflush(stdout) || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
