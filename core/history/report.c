#include "core/history/report.h"

#include "core/base/json.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <time.h>

static Str summary_text(Arena *arena, const KeptStep *step)
{
    Buf plain = {.arena = arena}, escaped = {.arena = arena};
    summary_print(&plain, &step->facts.summary);
    text_escape(&escaped, buf_view(&plain));
    return str(buf_text(&escaped));
}

static const char *time_text(Arena *arena, const KeptStep *step, bool universal)
{
    enum { ROOM = 64 };
    char *text = NEW_ARRAY(arena, char, ROOM);
    time_t seconds = step->facts.time;
    struct tm parts;
    if (universal && gmtime_r(&seconds, &parts))
        strftime(text, ROOM, "%FT%TZ", &parts);
    else if (!universal && localtime_r(&seconds, &parts))
        strftime(text, ROOM, "%F %T", &parts);
    return text;
}

static void print_json(Arena *arena, const KeptSteps *steps, Buf *out)
{
    Json *list = json_new(arena, JSON_ARRAY);
    EACH (const KeptStep, step, *steps) {
        Json *entry = json_new(arena, JSON_OBJECT);
        json_push(arena, list, entry);
        json_set(arena, entry, "step", json_int(arena, step - steps->at + 1));
        json_set(arena, entry, "time", json_string(arena, str(time_text(arena, step, true))));
        json_set(arena, entry, "summary", json_string(arena, summary_text(arena, step)));
        for (SummaryKind kind = 0; kind < SUMMARY_KINDS; kind++)
            json_set(arena, entry, summary_words[kind],
                     json_int(arena, (int64_t)step->facts.summary.count[kind]));
        json_set(arena, entry, "bytes", json_int(arena, (int64_t)step->size));
    }
    json_print(out, list, steps->n);
    buf_byte(out, '\n');
}

int report_steps(Arena *arena, const HistoryFolder *place, bool json, Buf *out, Err *err)
{
    KeptSteps steps = {0};
    TRY(past_list(arena, place, UNDO, SIZE_MAX, &steps, err));
    int width = (int)strlen(arena_printf(arena, "%zu", steps.n));
    if (json)
        print_json(arena, &steps, out);
    for (size_t i = 0; !json && i < steps.n; i++)
        buf_printf(out, "%-*zu  %s  %s  (%" PRIu64 " bytes kept)\n", width, i + 1,
                   time_text(arena, &steps.at[i], false), summary_text(arena, &steps.at[i]).at,
                   steps.at[i].size);
    return 0;
}

void report_travel(Arena *arena, const Intent *intent, Buf *out)
{
    bool undone = intent->purpose == TO_UNDO;
    buf_printf(out, "%s the step that %s\n", undone ? "undid" : "redid",
               summary_text(arena, &intent->step).at);
    if (!intent->lost)
        return;
    buf_printf(out, "this cannot be %s: ", undone ? "redone" : "undone");
    text_line(out, str(intent->lost));
}
