/* Prints the help. */
#include "master/cli/help.h"

void help_overview(FILE *out) {
    fputs("ferry runs native network services, and deploys them without closing a connection.\n\n"
          "Usage: ferry COMMAND [FLAG]...\n\nCommands:\n",
          out);
    for (const command *c = commands; c->name; c++)
        fprintf(out, "  %-10s%s\n", c->name, c->summary);
    fputs("\nFor example:\n"
          "  ferry run --module demo --listen rpc://127.0.0.1:7000\n"
          "  ferry call rpc://127.0.0.1:7000 add 1 2\n\n"
          "\"ferry COMMAND --help\" lists a command's flags.\n",
          out);
}

static void print_default(FILE *out, const setting *s, const char *quote) {
    if (s->automatic || !s->initial)
        fputs(s->automatic ? s->automatic : "none", out);
    else
        fprintf(out, "%s%s%s", quote, s->initial, quote);
}

static void help_flag(FILE *out, const flag *f) {
    enum { COLUMN = 22 };
    int used = fprintf(out, "  %s %s", f->name, f->value ? f->value : "");
    fprintf(out, "%*s%s\n", used < COLUMN ? COLUMN - used : 1, "", f->description);
    if (!f->setting || !f->value) return;
    fprintf(out, "%*s(%s; default: ", COLUMN, "", setting_range(f->setting).text);
    print_default(out, f->setting, "");
    fputs(")\n", out);
}

void help_command(FILE *out, const command *c) {
    fprintf(out, "Usage: ferry %s%s%s%s\n\n%s.\n", c->name, c->flags ? " [FLAG]..." : "",
            c->operands ? " " : "", c->operands ? c->operands : "", c->summary);
    if (!c->flags) return;
    fputs("\nFlags:\n", out);
    for (const flag *f = c->flags(); f->name; f++) help_flag(out, f);
    if (c->flags == flags_of_server)
        fputs("\n\"ferry help settings\" lists everything that the file can set.\n", out);
}

static void help_setting(FILE *out, const setting *s) {
    fprintf(out, "| `%s` | ", s->name);
    print_default(out, s, "`");
    fprintf(out, " | %s%s | %s.", setting_range(s).text,
            s->automatic && !setting_is_string(s) ? ", or auto" : "", s->description);
    if (s->zero) fprintf(out, " 0 means %s.", s->zero);
    if (s->flag) fprintf(out, " Flag: `%s`.", s->flag);
    if (s->needs_restart) fputs(" A change needs a restart.", out);
    fputs(" |\n", out);
}

void help_settings(FILE *out) {
    for (const setting *s = settings; s < settings + setting_count; s++) {
        if (s->section)
            fprintf(out,
                    "%s### %s\n\n%s| Setting | Default | Values | Meaning |\n"
                    "| --- | --- | --- | --- |\n",
                    s == settings ? "" : "\n", s->section,
                    s->per_listener ? "Each listener may set these for itself.\n\n" : "");
        help_setting(out, s);
    }
}
