/* `digest`, which needs no server. */
#include "client.h"
#include "output.h"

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
    char id[ZAB_DIGEST_ID_MAX];
    zab_reason why;
    int error = zab_digest_id(credential, asked->text[OPTION_ALGORITHM], id, &why);
    if (error != ZAB_OK) {
        return fail(error, "digest", why.text);
    }
    field_text(NULL, id);
    return 0;
}
