/* Who may submit a command to the host's machine. Only the host's own sessions may: the machine has
 * no ACL, and it trusts whatever its `check` has passed. */
#include "tree/replica/replica.h"

static int check_command(const zab_handle *handle, const zab_op *op)
{
    const zab_host_machine *host = &handle->tree->host;
    if (op->type != ZAB_COMMAND) {
        return ZAB_OK;
    }
    if (handle->client || !zab_host_machine_is_given(host)) {
        return ZAB_EUNSUPPORTED;
    }
    const zab_machine *machine = &host->machine;
    return machine->check != NULL ? machine->check(machine->arg, op->data, op->size) : ZAB_OK;
}

int zab_handle_check_commands(const zab_handle *handle, const zab_op *op)
{
    int error = check_command(handle, op);
    for (size_t i = 0; error == ZAB_OK && i < zab_op_part_count(op); i++) {
        error = check_command(handle, &op->ops[i]);
    }
    return error;
}
