/* Sealed frames: a script of texts to send, bytes to change on the way, reads and takes. Whatever
 * happens on the way, what is opened must be the start of what was sent. */
#include "net/peer/seal.h"
#include "test/fuzz/fuzz.h"

/* Each step is a byte with one of these, and two bytes with a number. */
enum { PUT, FLUSH, READ, TAKE, FLIP, INSERT, DROP, REPEAT, STEPS, SENT_MAX = 1 << 18 };

typedef struct trial {
    zab_seal sender;
    zab_seal receiver;
    zab_stream stream; /* its output is on the way to its input */
    size_t sent;
    size_t taken;
    bool is_altered;
} trial;

static uint8_t byte_at(size_t offset)
{
    return (uint8_t)(offset % 251);
}

static void put(trial *t, size_t size)
{
    static uint8_t text[UINT16_MAX];
    size = zab_min(size, SENT_MAX - t->sent);
    for (size_t i = 0; i < size; i++) {
        text[i] = byte_at(t->sent++);
    }
    zab_seal_put(&t->sender, &t->stream, text, size);
}

static bool read_some(trial *t, size_t size)
{
    size = zab_min(size, t->stream.out.size);
    zab_put_raw(&t->stream.in, t->stream.out.data, size);
    zab_buf_consume(&t->stream.out, size);
    bool holds = zab_seal_open(&t->receiver, &t->stream);
    fuzz_require(holds || t->is_altered, "a sound frame is refused");
    return holds;
}

static void take(trial *t, size_t size)
{
    zab_bytes input = zab_seal_input(&t->receiver, &t->stream);
    size = zab_min(size, input.size);
    zab_reader reader = zab_reader_of(input);
    for (size_t i = 0; i < size; i++) {
        fuzz_require(t->taken < t->sent && zab_get_u8(&reader) == byte_at(t->taken++),
                     "what is opened was not sent");
    }
    zab_seal_consume(&t->receiver, &t->stream, size);
}

static void alter(trial *t, unsigned step, size_t number, zab_reader *input)
{
    zab_buf *way = &t->stream.out;
    size_t size = zab_min(number, way->size);
    t->is_altered = true;
    if (step == INSERT) {
        zab_bytes bytes = zab_get_raw(input, zab_min(number, input->left));
        zab_put_raw(way, bytes.data, bytes.size);
    } else if (step == DROP) {
        zab_buf_consume(way, size);
    } else if (step == FLIP && size > 0) {
        way->data[size - 1] ^= zab_get_u8(input);
    } else if (step == REPEAT && way->size < SENT_MAX && zab_buf_reserve(way, size)) {
        zab_put_raw(way, way->data, size);
    }
}

void fuzz_one(zab_reader *input)
{
    static trial t;
    t = (trial){.stream = {.in = {.env = &fuzz_env}, .out = {.env = &fuzz_env}}};
    /* The two ends use the two versions of the cipher. */
    zab_link_keys keys = {.sealed = true, .receiving = {.portable = true}};
    zab_seal_start(&t.sender, &keys);
    zab_seal_start(&t.receiver, &keys);
    bool stands = true;
    while (stands && input->left > 0) {
        unsigned step = zab_get_u8(input) % STEPS;
        size_t number = (size_t)zab_get_u8(input) << 8;
        number |= zab_get_u8(input);
        if (step == PUT) {
            put(&t, number);
        } else if (step == FLUSH) {
            zab_seal_flush(&t.sender, &t.stream);
        } else if (step == READ) {
            stands = read_some(&t, number);
        } else if (step == TAKE) {
            take(&t, number);
        } else {
            alter(&t, step, number, input);
        }
    }
    if (stands) {
        zab_seal_flush(&t.sender, &t.stream);
        (void)read_some(&t, SIZE_MAX);
    }
    take(&t, SIZE_MAX);
    fuzz_require(t.is_altered || t.taken == t.sent, "some of what was sent is missing");
    zab_buf_free(&t.stream.in);
    zab_buf_free(&t.stream.out);
}

void fuzz_make_seeds(void)
{
    for (unsigned last = 0; last < STEPS; last++) {
        const uint8_t script[] = {PUT,  0, 9, FLUSH,         0, 0,  PUT, 40, 0, READ, 0, 50,
                                  TAKE, 0, 5, (uint8_t)last, 0, 29, 1};
        zab_buf seed = {.env = &fuzz_env};
        zab_put_raw(&seed, script, sizeof script);
        fuzz_seed(&seed);
    }
}
