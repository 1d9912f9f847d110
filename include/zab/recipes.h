/* Recipes: what is built on sessions alone, and so runs on any of them. See docs/recipes.md. */
#ifndef ZAB_RECIPES_H
#define ZAB_RECIPES_H

#include <zab/claim.h>
#include <zab/task.h>
#include <zab/view.h>

#endif
