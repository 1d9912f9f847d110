/* `digest`. The API has no call that hashes a credential, but a tree does so when it expands the
 * ACL scheme "auth". So a tree in memory is asked, with no file or port, and the answer is by
 * construction the one that a server expects. */
#include "client.h"
#include "output.h"

#include <string.h>

static int print_digest(zab_node *node, const char *credential)
{
    const zab_acl mine = {.permissions = ZAB_MAY_ALL, .scheme = "auth", .id = ""};
    const zab_op steps[] = {
        {.type = ZAB_AUTH, .path = "digest", .data = credential, .size = strlen(credential)},
        {.type = ZAB_CREATE, .path = "/mine", .acl = &mine, .acl_count = 1},
        {.type = ZAB_GET_ACL, .path = "/mine"}};
    zab_session *session;
    zab_result *result = NULL;
    int error = zab_session_open(node, NULL, &session);
    for (size_t i = 0; i < sizeof steps / sizeof *steps && error == ZAB_OK; i++) {
        error = zab_call(session, &steps[i], steps[i].type == ZAB_GET_ACL ? &result : NULL);
    }
    if (error == ZAB_OK && result == NULL) {
        return ZAB_ENOMEM;
    }
    if (error == ZAB_OK) {
        field_text(NULL, result->acl[0].id);
    }
    zab_result_free(result);
    return error;
}

int run_digest(const request *asked)
{
    char credential[CREDENTIAL_MAX + 2] = "";
    int code = read_credential(asked, credential);
    if (code != 0) {
        return code;
    }
    if (*credential == '\0') {
        return complain(EXIT_USAGE, "digest needs user:password in --auth-file or ZABCTL_AUTH");
    }
    zab_storage memory;
    zab_node *node = NULL;
    int error = zab_memory_storage_open(NULL, &memory);
    if (error == ZAB_OK) {
        error =
            zab_open(&(zab_options){.size = sizeof(zab_options), .storage = &memory}, &node, NULL);
    }
    if (error == ZAB_OK) {
        error = print_digest(node, credential);
    }
    zab_close(node, 0);
    return error == ZAB_OK ? 0 : fail(error, "digest", NULL);
}
