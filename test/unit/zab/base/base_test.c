/* The codec, the containers and the other parts of zab/base. */
#include "test/unit/test.h"
#include "zab/base/codec.h"
#include "zab/base/list.h"

#include <errno.h>

TEST(integers_are_big_endian)
{
    uint8_t memory[13];
    zab_buf buf = zab_buf_over(memory, sizeof memory);
    zab_put_u8(&buf, 1);
    zab_put_u32(&buf, 0x02030405);
    zab_put_u64(&buf, 0x060708090a0b0c0d);
    ck_assert(!buf.failed);
    ck_assert_mem_eq(memory, "\1\2\3\4\5\6\7\10\11\12\13\14\15", 13);
    zab_put_u8(&buf, 0);
    ck_assert(buf.failed);
}

TEST(null_and_empty_stay_distinct)
{
    uint8_t memory[8];
    zab_buf buf = zab_buf_over(memory, sizeof memory);
    zab_put_nullable(&buf, NULL, 0);
    zab_put_nullable(&buf, "", 0);
    zab_reader reader = zab_reader_of(zab_buf_bytes(&buf));
    ck_assert_ptr_null(zab_get_nullable(&reader).data);
    ck_assert_ptr_nonnull(zab_get_nullable(&reader).data);
    ck_assert(zab_reader_done(&reader));
}

TEST(reading_past_the_end_fails_for_good)
{
    zab_reader reader = zab_reader_of((zab_bytes){"\0\0\0\3ab", 6});
    ck_assert_uint_eq(zab_get_bytes(&reader).size, 0);
    ck_assert_uint_eq(zab_get_u8(&reader), 0);
    ck_assert(!zab_reader_done(&reader));
}

TEST(a_failed_growth_keeps_the_contents)
{
    test_heap heap = {.fail_at = 2};
    zab_env env = test_env(&heap);
    zab_buf buf = {.env = &env};
    zab_put_raw(&buf, "abc", 3);
    ck_assert_ptr_null(zab_buf_extend(&buf, 1000));
    zab_put_u8(&buf, 'x');
    ck_assert_uint_eq(buf.size, 3);
    zab_buf_consume(&buf, 1);
    ck_assert_mem_eq(buf.data, "bc", 2);
    zab_buf_free(&buf);
    ck_assert_int_eq(heap.live, 0);
}

TEST(options_of_other_versions_are_read_by_size)
{
    struct {
        size_t size, known, newer;
    } given = {sizeof given, 7, 0};
    struct {
        size_t size, known;
    } copy;
    assert_ok(zab_options_copy(&copy, sizeof copy, &given, "given", NULL));
    ck_assert_uint_eq(copy.known, 7);
    given.newer = 1;
    assert_error(zab_options_copy(&copy, sizeof copy, &given, "given", NULL), ZAB_EINVAL);
    given.size = sizeof given.size;
    assert_ok(zab_options_copy(&copy, sizeof copy, &given, "given", NULL));
    ck_assert_uint_eq(copy.known, 0);
    given.size = 0;
    zab_reason why;
    assert_error(zab_options_copy(&copy, sizeof copy, &given, "given", &why), ZAB_EINVAL);
    ck_assert_str_eq(why.text, "set the field `size` to sizeof(given)");
}

TEST(reasons_hold_no_control_characters)
{
    zab_reason why;
    zab_explain_errno(&why, ENOENT, "open %s", "a\n\033[2J\xc2\x9b\xc3\xa9");
    ck_assert_str_eq(why.text, "open a??[2J??\xc3\xa9: No such file or directory");
}

TEST(errors_have_a_name_and_a_sentence)
{
    ck_assert_str_eq(zab_error_name(ZAB_EEXISTS), "ZAB_EEXISTS");
    ck_assert_str_eq(zab_error_text(ZAB_EEXISTS), "the znode exists already");
    ck_assert_str_eq(zab_error_text(1), "not an error code of libzab");
}

TEST(a_list_keeps_order_through_removal)
{
    zab_link links[3] = {{0}};
    zab_list list = {0};
    for (size_t i = 0; i < 3; i++) {
        zab_list_append(&list, &links[i]);
    }
    zab_list_remove(&list, &links[1]);
    ck_assert(!zab_list_has(&list, &links[1]));
    ck_assert_ptr_eq(zab_list_shift(&list), &links[0]);
    ck_assert(zab_list_has(&list, &links[2]));
    ck_assert_ptr_eq(zab_list_shift(&list), &links[2]);
    ck_assert_ptr_null(list.last);
}
