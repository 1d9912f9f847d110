/* The bytes of a backup, as docs/formats.md gives them. */
#include "test/unit/test.h"
#include "zab/base/crc32c.h"
#include "zab/driver/archive.h"

#include <stdlib.h>
#include <unistd.h>

static uint8_t memory[256];
static zab_buf file;

static void append_backup(void)
{
    uint32_t crc;
    zab_put_archive_head(&file, &crc,
                         &(zab_seed){.zxid = 0x100000002, .level = 2, .after_epoch = 7});
    zab_put_archive_piece(&file, &crc, &(zab_piece){"ab", 2, true, true});
}

static int read_back(zab_reason *why)
{
    char path[] = "/tmp/zab-archive-XXXXXX";
    int fd = mkstemp(path);
    ck_assert_int_eq(write(fd, file.data, file.size), (ssize_t)file.size);
    close(fd);
    test_heap heap = {0};
    zab_env env = test_env(&heap);
    zab_archive_reader reader;
    assert_ok(zab_archive_open(&reader, &env, path, why));
    int error = zab_archive_read(&reader, &(zab_piece){0}, why);
    zab_archive_close(&reader);
    unlink(path);
    return error;
}

TEST(each_checksum_continues_the_one_before)
{
    file = zab_buf_over(memory, sizeof memory);
    append_backup();
    ck_assert_uint_eq(file.size, 40);
    ck_assert_mem_eq(memory, "ZABA\0\0\0\2\0\0\0\1\0\0\0\2", 16);
    uint32_t crc = zab_crc32c(0, memory, 16);
    ck_assert_uint_eq(zab_load_u32(memory + 16), crc);
    crc = zab_crc32c(crc, "\2\0\0\0\7", 5);
    ck_assert_uint_eq(zab_load_u32(memory + 25), crc);
    ck_assert_uint_eq(zab_load_u32(memory + 36), zab_crc32c(crc, "\1\0\0\0\2ab", 7));
    assert_ok(read_back(NULL));
}

TEST(a_backup_appended_to_another_is_refused)
{
    file = zab_buf_over(memory, sizeof memory);
    append_backup();
    append_backup();
    zab_reason why;
    assert_error(read_back(&why), ZAB_ECORRUPT);
    ck_assert_ptr_nonnull(strstr(why.text, "offset 40: more follows its last piece"));
}
