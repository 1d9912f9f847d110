/* zab_check_wrapper passes a sound wrapper, and names the duty that each faulty one breaks. */
#include "test/kit/duties.h"
#include "test/unit/net/toy_wrapper.h"
#include "test/unit/test.h"

#include <zab/sim.h>

static toy client = {.name = "client"};
static toy server = {.name = "server"};

static int check_toys(toy_fault fault, bool awaits_receipts, const zab_env *env,
                      zab_verdict *verdict)
{
    client.fault = server.fault = fault;
    client.awaits_receipts = server.awaits_receipts = awaits_receipts;
    zab_wrapper dialling = toy_wrapper(&client);
    zab_wrapper answering = toy_wrapper(&server);
    zab_wrapper_check check = {.size = sizeof check,
                               .dialling = &dialling,
                               .answering = &answering,
                               .host = "server",
                               .wrong_host = "other",
                               .dialling_id = "client",
                               .env = env,
                               .patience_ms = fault == TOY_BLOCKS ? 200 : 0};
    return zab_check_wrapper(&check, verdict);
}

TEST_EACH(a_sound_wrapper_passes, 0, 2)
{
    test_heap heap = {0};
    zab_env env = test_env(&heap);
    zab_verdict verdict;
    int error = check_toys(TOY_SOUND, _i == 1, &env, &verdict);
    ck_assert_msg(error == ZAB_OK, "%s", verdict.seen.text);
    ck_assert_int_eq(client.open_connections + server.open_connections, 0);
    ck_assert_int_eq(heap.live, 0);
}

static const char *const broken_duties[] = {
    [TOY_TRUSTS_ANY_HOST] = ZAB_DUTY_TRUST, [TOY_TRUSTS_NOISE] = ZAB_DUTY_TRUST,
    [TOY_LOSES_A_BYTE] = ZAB_DUTY_BYTES,    [TOY_OVERSTATES] = ZAB_DUTY_BYTES,
    [TOY_LEAVES_RAW_INPUT] = ZAB_DUTY_BUSY, [TOY_HIDES_DATA] = ZAB_DUTY_BUSY,
    [TOY_SHOWS_DATA] = ZAB_DUTY_SECRET,     [TOY_IGNORES_DAMAGE] = ZAB_DUTY_INTACT,
    [TOY_TAKES_REPEATS] = ZAB_DUTY_INTACT,  [TOY_GIVES_NO_CAUSE] = ZAB_DUTY_CAUSE,
    [TOY_MISNAMES] = ZAB_DUTY_PROVED,       [TOY_BLOCKS] = ZAB_DUTY_WRAPPER_BLOCKS};

TEST_EACH(a_faulty_wrapper_is_told_its_duty, TOY_SOUND + 1, TOY_BLOCKS + 1)
{
    zab_verdict verdict;
    assert_error(check_toys((toy_fault)_i, false, NULL, &verdict), ZAB_EDUTY);
    ck_assert_str_eq(verdict.duty, broken_duties[_i]);
    if (_i != TOY_BLOCKS) {
        ck_assert_int_eq(client.open_connections + server.open_connections, 0);
    }
}

TEST(a_lack_of_memory_is_not_blamed_on_the_wrapper)
{
    int error = ZAB_ENOMEM;
    for (long at = 1; error != ZAB_OK; at++) {
        test_heap heap = {.fail_at = at};
        zab_env env = test_env(&heap);
        error = check_toys(TOY_SOUND, false, &env, NULL);
        ck_assert_msg(error == ZAB_OK || error == ZAB_ENOMEM, "%s", zab_error_name(error));
        ck_assert_int_eq(heap.live, 0);
    }
}

TEST(an_incomplete_check_is_refused)
{
    zab_wrapper wrapper = toy_wrapper(&server);
    zab_wrapper_check check = {.size = sizeof check, .dialling = &wrapper, .answering = &wrapper};
    assert_error(zab_check_wrapper(&check, NULL), ZAB_EINVAL);
    check.host = "server";
    wrapper.read = NULL;
    assert_error(zab_check_wrapper(&check, NULL), ZAB_EINVAL);
}
