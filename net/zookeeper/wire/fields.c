/* The layout of each of ZooKeeper's records. The listener and remote sessions both read and write
 * by this one table, so the two directions cannot drift apart. */
#include "net/zookeeper/wire/fields.h"

static const zab_wire_layout layouts[] = {
    [ZAB_WIRE_CREATE] = {"CREA", ZAB_CREATE, PATH | DATA | ACL | MODE, PATH},
    [ZAB_WIRE_CREATE2] = {"CREA", ZAB_CREATE, PATH | DATA | ACL | MODE, PATH | STAT},
    [ZAB_WIRE_CREATE_CONTAINER] = {"CREA", ZAB_CREATE, PATH | DATA | ACL | MODE, PATH | STAT},
    [ZAB_WIRE_CREATE_TTL] = {"CREA", ZAB_CREATE, PATH | DATA | ACL | MODE, PATH | STAT},
    [ZAB_WIRE_DELETE] = {"DELE", ZAB_DELETE, PATH | VERSION, 0},
    [ZAB_WIRE_SET_DATA] = {"SETD", ZAB_SET_DATA, PATH | DATA | VERSION, STAT},
    [ZAB_WIRE_SET_ACL] = {"SETA", ZAB_SET_ACL, PATH | ACL | VERSION, STAT},
    [ZAB_WIRE_CHECK] = {NULL, ZAB_CHECK, PATH | VERSION, 0},
    [ZAB_WIRE_MULTI] = {"MULT", ZAB_MULTI, 0, 0},
    [ZAB_WIRE_EXISTS] = {"EXIS", ZAB_EXISTS, PATH | WATCH, STAT},
    [ZAB_WIRE_GET_DATA] = {"GETD", ZAB_GET_DATA, PATH | WATCH, DATA | STAT},
    [ZAB_WIRE_GET_CHILDREN] = {"GETC", ZAB_GET_CHILDREN, PATH | WATCH, NAMES},
    [ZAB_WIRE_GET_CHILDREN2] = {"GETC", ZAB_GET_CHILDREN, PATH | WATCH, NAMES | STAT},
    [ZAB_WIRE_GET_ACL] = {"GETA", ZAB_GET_ACL, PATH, ACL | STAT},
    [ZAB_WIRE_COUNT_BELOW] = {"GETN", ZAB_COUNT_BELOW, PATH, 0},
    [ZAB_WIRE_GET_EPHEMERALS] = {"GETE", ZAB_GET_EPHEMERALS, 0, NAMES},
    [ZAB_WIRE_WHO_AM_I] = {"HOMI", ZAB_WHO_AM_I, 0, ACL},
    [ZAB_WIRE_MULTI_READ] = {"MLTR", ZAB_MULTI_READ, 0, 0},
    [ZAB_WIRE_ADD_WATCH] = {"ADDW", ZAB_ADD_WATCH, PATH, 0},
    [ZAB_WIRE_CHECK_WATCHES] = {"CHKW", ZAB_CHECK_WATCH, PATH, 0},
    [ZAB_WIRE_REMOVE_WATCHES] = {"REMW", ZAB_REMOVE_WATCH, PATH, 0},
    [ZAB_WIRE_SET_WATCHES] = {"SETW", ZAB_PING, 0, 0},
    [ZAB_WIRE_SET_WATCHES2] = {"SETW", ZAB_PING, 0, 0},
    [ZAB_WIRE_SYNC] = {"SYNC", ZAB_SYNC, 0, 0},
    [ZAB_WIRE_PING] = {"PING", ZAB_PING, 0, 0},
    [ZAB_WIRE_AUTH] = {NULL, ZAB_AUTH, 0, 0},
    [ZAB_WIRE_RECONFIG] = {NULL, ZAB_ADMIN, 0, DATA | STAT},
};

const zab_wire_layout *zab_wire_layout_of(int32_t opcode)
{
    return &layouts[(size_t)opcode < ZAB_COUNT_OF(layouts) ? opcode : 0];
}
