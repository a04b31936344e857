/* Prints the benchmark's rows as a table or as JSON. */
#include "cli/bench/report.h"
#include "cli/command.h"
#include "cli/output.h"

#include <math.h>
#include <stdio.h>

#define COLUMNS "%-11s  %-23s %9s %7s %7s  %-8s"

static json_t *json_figure(double value)
{
    if (!isfinite(value))
        return json_null();
    return value == floor(value) && value > 1 ? json_integer((json_int_t)value) : json_real(value);
}

static void print_json(const kvs_report *report, const kvs_bench_row *row, const char *name,
                       double rate)
{
    json_t *object = json_pack(
        "{ss ss so so sb sI so}", "geometry", row->geometry, "case", name, "gb_per_s",
        json_figure(rate), "link_ratio", json_figure(rate / row->link_gb_per_s), "verified",
        row->verified, "bytes", (json_int_t)row->bytes, "ms", json_figure(row->seconds * 1e3));
    if (row->link_gb_per_s > 0)
        json_object_set_new(object, "link_gb_per_s", json_figure(row->link_gb_per_s));
    for (size_t i = 0; i < KVS_COUNT_OF(row->figures) && row->figures[i].name; i++)
        json_object_set_new(object, row->figures[i].name, json_figure(row->figures[i].value));
    /* The comma leads, so that each row is a whole line between the messages on standard error. */
    fputs(report->rows ? ", " : "[ ", stdout);
    json_dumpf(object, stdout, JSON_REAL_PRECISION(5));
    putchar('\n');
    json_decref(object);
}

static kvs_short_text cell(double value, int decimals)
{
    kvs_short_text number = {"-"};
    if (isfinite(value))
        snprintf(number.text, sizeof number.text, "%.*f", decimals, value);
    return number;
}

static void print_line(const kvs_report *report, const kvs_bench_row *row, const char *name,
                       double rate)
{
    if (!report->rows)
        printf(COLUMNS "\n", "GEOMETRY", "CASE", "MS", "GB/S", "OF LINK", "VERIFIED");
    printf(COLUMNS, row->geometry, name, cell(row->seconds * 1e3, 3).text, cell(rate, 2).text,
           cell(rate / row->link_gb_per_s, 2).text, row->verified ? "yes" : "NO");
    for (size_t i = 0; i < KVS_COUNT_OF(row->figures) && row->figures[i].name; i++) {
        double value = row->figures[i].value;
        printf(" %s=%s", row->figures[i].name, cell(value, value == floor(value) ? 0 : 3).text);
    }
    putchar('\n');
}

void kvs_report_row(kvs_report *report, const kvs_bench_row *row)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s%s", row->name, row->step ? "-" : "",
             row->step ? row->step : "");
    double rate = row->bytes ? kvs_gb_per_s(row->bytes, row->seconds) : NAN;
    if (report->json)
        print_json(report, row, name, rate);
    else
        print_line(report, row, name, rate);
    fflush(stdout);
    report->rows++;
    report->unverified_rows += !row->verified;
}

void kvs_report_end(const kvs_report *report)
{
    if (report->json)
        puts(report->rows ? "]" : "[]");
}
