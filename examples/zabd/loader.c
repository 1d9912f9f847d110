/* Reads the keys of zoo.cfg as typed values, for the parts of config_load. */
#include "loader.h"

#include "examples/secret_file.h"

#include <stdio.h>
#include <string.h>

const property *key_peek(loader *load, const char *key)
{
    if (load->known_count < KNOWN_KEYS_MAX) {
        load->known[load->known_count++] = key;
    }
    const properties *file = &load->out->file;
    for (size_t i = file->count; i-- > 0;) {
        if (strcasecmp(file->list[i].key, key) == 0) {
            return &file->list[i];
        }
    }
    return NULL;
}

const property *key_find(loader *load, const char *key)
{
    properties *file = &load->out->file;
    unsigned earlier = 0;
    for (property *entry = file->list; entry < file->list + file->count; entry++) {
        if (strcasecmp(entry->key, key) == 0) {
            if (earlier != 0) {
                notice(&load->report, load->path, entry->line, "%s replaces line %u", entry->key,
                       earlier);
            }
            earlier = entry->line;
            entry->used = true;
        }
    }
    return key_peek(load, key);
}

void key_reject(loader *load, const property *entry, const char *cause)
{
    /* A stray backslash joins the next line to the value, and that may hold a secret. */
    size_t size = strcspn(entry->value, "=:");
    size = size < 100 ? size : 100;
    fault(&load->report, load->path, entry->line, "%s=%.*s%s: %s", entry->key, (int)size,
          entry->value, entry->value[size] != '\0' ? "..." : "", cause);
}

void check_secret_file(loader *load, const char *path)
{
    secret_file_risk risk = secret_file_check(path);
    if (risk.is_fatal) {
        fault(&load->report, path, 0, "%s", risk.text);
    } else if (risk.text != NULL) {
        notice(&load->report, path, 0, "%s", risk.text);
    }
}

bool is_off(const char *value)
{
    return strcasecmp(value, "false") == 0 || strcasecmp(value, "no") == 0;
}

bool key_flag(loader *load, const char *key, bool otherwise)
{
    const property *entry = key_find(load, key);
    if (entry == NULL) {
        return otherwise;
    }
    bool on = strcasecmp(entry->value, "true") == 0 || strcasecmp(entry->value, "yes") == 0;
    if (on || is_off(entry->value)) {
        return on;
    }
    key_reject(load, entry, "write true or false");
    return otherwise;
}

uint32_t key_number(loader *load, const char *key, uint32_t min, uint32_t max, uint32_t otherwise)
{
    const property *entry = key_find(load, key);
    if (entry == NULL || strcmp(entry->value, "-1") == 0) {
        return otherwise;
    }
    uint32_t number = parse_number(entry->value, max);
    if (number >= min && (number != 0 || strcmp(entry->value, "0") == 0)) {
        return number;
    }
    char cause[64];
    snprintf(cause, sizeof cause, "not a whole number from %u to %u", min, max);
    key_reject(load, entry, cause);
    return otherwise;
}
