/* .stats/: the statistics of each tensor. */
#include "core/num/stats.h"
#include "fs/tree/view.h"

static int print(Blob *values, const Layout *layout, Buf *out, Err *err)
{
    Stats stats;
    TRY(stats_compute(values, layout, &stats, err));
    stats_print(out, &stats);
    return 0;
}

static const View view = {.suffix = "", .print = print};
const Area area_stats = {".stats", AREA_VIEW, &summary_folder, &summary_file, &view};
