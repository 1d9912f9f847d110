/* ZooKeeper's frames, against bytes written out in hex. */
#include "net/zookeeper/wire/wire.h"
#include "test/unit/test.h"
#include "zab/base/prng.h"

#include <stdlib.h>

#define PATH_A "00000002 2f61 "
#define OPEN_ACL "00000001 0000001f 00000005 776f726c64 00000006 616e796f6e65 "
#define MULTI                                                                                      \
    "00000007 0000000e  0000000f 00 ffffffff " PATH_A "ffffffff " OPEN_ACL "00000003 "             \
    "00000005 00 ffffffff " PATH_A "00000000 00000004  0000000d 00 ffffffff " PATH_A "ffffffff "   \
    "ffffffff 01 ffffffff"
#define WATCHES                                                                                    \
    "fffffff8 00000069 0000000000000009 00000001 " PATH_A "ffffffff 00000000 00000000 "            \
    "00000002 " PATH_A "00000001 2f"

static test_heap heap;
static zab_env env;
static zab_wire_scratch scratch;
static zab_wire_request request;
static uint8_t memory[512];

static void set_up(void)
{
    env = test_env(&heap);
    scratch = zab_wire_scratch_of(&env);
}

static void tear_down(void)
{
    zab_wire_scratch_free(&scratch);
    ck_assert_int_eq(heap.live, 0);
}

static zab_bytes hex(const char *text)
{
    size_t size = 0;
    for (; *(text += strspn(text, " ")) != '\0'; text += 2) {
        memory[size++] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    return (zab_bytes){memory, size};
}

static void assert_frame(zab_buf *out, const char *expected)
{
    zab_bytes bytes = hex(expected);
    ck_assert_uint_eq(out->size, ZAB_WIRE_LENGTH_BYTES + bytes.size);
    ck_assert_uint_eq(zab_load_u32(out->data), bytes.size);
    ck_assert_mem_eq(out->data + ZAB_WIRE_LENGTH_BYTES, bytes.data, bytes.size);
    zab_buf_free(out);
}

TEST(a_multi_becomes_operations)
{
    assert_ok(zab_wire_get_request(hex(MULTI), &scratch, &request));
    ck_assert_int_eq(request.header.xid, 7);
    ck_assert_int_eq(request.header.refusal, 0);
    ck_assert_uint_eq(request.op.op_count, 3);
    ck_assert_mem_eq(request.header.echo.data, "\x0f\x05\x0d", 3);
    const zab_op *ops = request.op.ops;
    ck_assert(ops[0].type == ZAB_CREATE && ops[0].flags == (ZAB_EPHEMERAL | ZAB_SEQUENTIAL));
    ck_assert(ops[0].data == NULL && ops[0].acl_count == 1);
    ck_assert_str_eq(ops[0].path, "/a");
    ck_assert_str_eq(ops[0].acl[0].id, "anyone");
    ck_assert(ops[1].type == ZAB_SET_DATA && ops[1].data != NULL && ops[1].size == 0);
    ck_assert(ops[1].flags == ZAB_IF_VERSION && ops[1].version == 4);
    ck_assert(ops[2].type == ZAB_CHECK && ops[2].flags == 0);
}

TEST(every_truncation_is_refused)
{
    zab_bytes frame = hex(MULTI);
    while (--frame.size >= 8) {
        assert_ok(zab_wire_get_request(frame, &scratch, &request));
        ck_assert_int_eq(request.header.refusal, ZAB_WIRE_EMARSHALLING);
        ck_assert_int_eq(request.op.type, ZAB_PING);
    }
    assert_error(zab_wire_get_request(frame, &scratch, &request), ZAB_EINVAL);
}

static const struct {
    const char *frame;
    int refusal;
    bool last;
} refusals[] = {
    {"00000001 00000004 ffffffff 00", ZAB_WIRE_EMARSHALLING, false},
    {"00000001 00000003 00000003 2f0061 01", ZAB_EINVAL, false},
    {"00000001 00000001 " PATH_A "00000000 7fffffff", ZAB_WIRE_EMARSHALLING, false},
    {"00000001 00000010", ZAB_WIRE_EMARSHALLING, false},
    {"00000001 0000000e 00000004 00 ffffffff " PATH_A "00", ZAB_WIRE_EMARSHALLING, false},
    {"00000001 0000006a " PATH_A "00000002", ZAB_WIRE_EMARSHALLING, false},
    {"00000001 00000012 " PATH_A "00000006", ZAB_WIRE_EMARSHALLING, false},
    {"00000001 0000000d " PATH_A "ffffffff", ZAB_EUNSUPPORTED, true},
    {"00000001 000003e7", ZAB_EUNSUPPORTED, true},
    {"fffffffc 00000064 00000000 00000006 646967657374 ffffffff", ZAB_EAUTHFAILED, false},
};

TEST_EACH(what_cannot_be_served_is_refused, 0, ZAB_COUNT_OF(refusals))
{
    assert_ok(zab_wire_get_request(hex(refusals[_i].frame), &scratch, &request));
    ck_assert_int_eq(request.header.refusal, refusals[_i].refusal);
    ck_assert_int_eq(request.header.last, refusals[_i].last);
    ck_assert(request.op.type == ZAB_PING && !request.watched);
}

TEST(each_failed_allocation_is_an_error)
{
    long failures = 0;
    for (int error = ZAB_ENOMEM; error != ZAB_OK; failures += error != ZAB_OK) {
        zab_wire_scratch_free(&scratch);
        heap.fail_at = heap.made + failures + 1;
        error = zab_wire_get_request(hex(MULTI), &scratch, &request);
        assert_error(error, heap.made >= heap.fail_at ? ZAB_ENOMEM : ZAB_OK);
    }
    ck_assert_int_ge(failures, 4);
}

TEST(watches_are_read_in_order)
{
    zab_bytes frame = hex(WATCHES);
    zab_wire_cursor cursor = {0};
    zab_wire_watch watch;
    assert_ok(zab_wire_get_watch(frame, &cursor, &watch));
    ck_assert(watch.kind == ZAB_WIRE_WATCH_DATA && watch.seen == 9 && watch.path.size == 2);
    assert_ok(zab_wire_get_watch(frame, &cursor, &watch));
    ck_assert(watch.kind == ZAB_WIRE_WATCH_RECURSIVE && watch.path.size == 2);
    zab_wire_cursor copy = cursor;
    assert_ok(zab_wire_get_watch(frame, &cursor, &watch));
    ck_assert(watch.kind == ZAB_WIRE_WATCH_RECURSIVE && watch.path.size == 1);
    assert_error(zab_wire_get_watch(frame, &cursor, &watch), ZAB_ENOWATCH);
    frame.size--;
    ck_assert_int_eq(zab_wire_get_watch(frame, &copy, &watch), ZAB_WIRE_EMARSHALLING);
}

TEST(damaged_frames_stay_within_bounds)
{
    zab_prng prng = {1};
    for (int round = 0; round < 5000; round++) {
        zab_bytes frame = hex(round % 2 == 0 ? MULTI : WATCHES);
        memory[zab_prng_below(&prng, frame.size)] = (uint8_t)zab_prng_next(&prng);
        assert_ok(zab_wire_get_request(frame, &scratch, &request));
        ck_assert_uint_le(scratch.text.size, frame.size);
        zab_wire_cursor cursor = {0};
        for (zab_wire_watch watch; zab_wire_get_watch(frame, &cursor, &watch) == ZAB_OK;) {
            ck_assert_uint_lt(cursor.offset, frame.size);
        }
    }
}

TEST(the_read_only_flag_is_optional)
{
    zab_wire_handshake handshake;
    zab_bytes frame = hex("00000000 0000000000000005 00000fa0 0000000000000006 "
                          "00000010 000102030405060708090a0b0c0d0e0f 00");
    ck_assert(zab_wire_get_handshake(frame, &handshake) && handshake.has_read_only);
    frame.size--;
    ck_assert(zab_wire_get_handshake(frame, &handshake) && !handshake.has_read_only);
    ck_assert(handshake.client.last_zxid == 5 && handshake.client.id == 6);
    ck_assert(handshake.timeout_ms == 4000 && handshake.client.password[15] == 15);
    frame.size--;
    ck_assert(!zab_wire_get_handshake(frame, &handshake));

    zab_buf out = {.env = &env};
    zab_wire_put_handshake(&out, &(zab_session_info){.id = 6, .timeout_ms = 4000},
                           &(zab_wire_handshake){0}, false);
    assert_frame(&out,
                 "00000000 00000fa0 0000000000000006 00000010 00000000000000000000000000000000");
}

TEST(replies_have_zookeepers_layout)
{
    zab_buf out = {.env = &env};
    zab_wire_put_reply(&out, &(zab_wire_header){.xid = 1, .opcode = ZAB_WIRE_GET_DATA},
                       &(zab_result){.zxid = 2, .stat = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}});
    assert_frame(&out, "00000001 0000000000000002 00000000 ffffffff 0000000000000001 "
                       "0000000000000002 0000000000000004 0000000000000005 00000006 00000007 "
                       "00000008 000000000000000b 00000009 0000000a 0000000000000003");

    const zab_result parts[] = {{.error = ZAB_OK}, {.error = ZAB_ENONODE}, {.error = ZAB_ESKIPPED}};
    zab_wire_put_reply(&out, &(zab_wire_header){.opcode = ZAB_WIRE_MULTI, .echo = {"\1\2\5", 3}},
                       &(zab_result){.error = ZAB_ENONODE, .results = parts, .result_count = 3});
    assert_frame(&out, "00000000 0000000000000000 00000000 ffffffff 00 00000000 00000000 "
                       "ffffffff 00 ffffff9b ffffff9b ffffffff 00 fffffffe fffffffe "
                       "ffffffff 01 ffffffff");

    zab_wire_put_event(&out, ZAB_EVENT_DELETED, (zab_bytes){"/a", 2}, 9);
    assert_frame(&out, "ffffffff 0000000000000009 00000000 00000002 00000003 " PATH_A);
}

TEST_FIXTURE(set_up, tear_down)
