/* Recipes are locks, elections, counters, queues and caches. They are built on sessions alone, so
 * they run on any kind of session. See docs/recipes.md. */
#ifndef ZAB_RECIPES_H
#define ZAB_RECIPES_H

#include <zab/claim.h>
#include <zab/task.h>
#include <zab/view.h>

#endif
