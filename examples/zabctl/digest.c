/* `digest`. The library hashes a credential when it expands the ACL scheme "auth", so a tree in
 * memory is asked, and zabctl needs no SHA-1 of its own. */
#include "client.h"
#include "output.h"

#include <zab/sim.h>

#include <string.h>

static int expand(zab_sim *sim, const char *credential, zab_result **result)
{
    const zab_acl mine = {ZAB_MAY_ALL, "auth", ""};
    zab_op proof = {
        .type = ZAB_AUTH, .path = "digest", .data = credential, .size = strlen(credential)};
    zab_op create = {.type = ZAB_CREATE, .path = "/mine", .acl = &mine, .acl_count = 1};
    zab_session *session;
    int error = zab_tree_open_session(zab_sim_get(sim, 1)->tree, NULL, &session);
    error = error != ZAB_OK ? error : zab_call(session, &proof, NULL);
    error = error != ZAB_OK ? error : zab_call(session, &create, NULL);
    error = error != ZAB_OK
                ? error
                : zab_call(session, &(zab_op){.type = ZAB_GET_ACL, .path = create.path}, result);
    return error == ZAB_OK && *result == NULL ? ZAB_ENOMEM : error;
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
    zab_sim *sim = NULL;
    zab_result *result = NULL;
    int error = zab_sim_open(&(zab_sim_options){sizeof(zab_sim_options), .members = 1}, &sim, NULL);
    if (error == ZAB_OK && (error = expand(sim, credential, &result)) == ZAB_OK) {
        field_text(NULL, result->acl[0].id);
    }
    zab_result_free(result);
    zab_sim_close(sim);
    return error == ZAB_OK ? 0 : fail(error, "digest", NULL);
}
