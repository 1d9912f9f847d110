/* Words every fault of the configuration in one form, which names the file and the line. */
#include "report.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 5, 0))) static void say(const report *to, zab_log_level level,
                                                      const char *path, unsigned line,
                                                      const char *format, va_list arguments)
{
    char text[1024];
    int used = line > 0 ? snprintf(text, sizeof text, "%.200s:%u: ", path, line)
                        : snprintf(text, sizeof text, "%.200s: ", path);
    vsnprintf(text + used, sizeof text - (size_t)used, format, arguments);
    to->env->log(to->env->arg, level, text);
}

void fault(report *to, const char *path, unsigned line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(to, ZAB_LOG_ERROR, path, line, format, arguments);
    va_end(arguments);
    to->faults++;
}

void notice(report *to, const char *path, unsigned line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(to, ZAB_LOG_WARNING, path, line, format, arguments);
    va_end(arguments);
}
