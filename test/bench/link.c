/* One connection of the load generator, in ZooKeeper's protocol. */
#include "test/bench/link.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TIMEOUT_MS = 40000, PATIENCE_S = 120, READ_BYTES = 16384, ALL_PERMISSIONS = 31 };

bool link_write(link_state *link)
{
    while (link->output.size > 0) {
        ssize_t sent = send(link->socket, link->output.data, link->output.size, MSG_NOSIGNAL);
        if (sent < 0) {
            return false;
        }
        zab_buf_consume(&link->output, (size_t)sent);
    }
    return true;
}

bool link_read(link_state *link)
{
    zab_buf *input = &link->input;
    zab_buf_consume(input, link->taken);
    link->taken = 0;
    if (!zab_buf_reserve(input, READ_BYTES)) {
        errx(1, "out of memory");
    }
    ssize_t got = recv(link->socket, input->data + input->size, input->capacity - input->size, 0);
    input->size += got > 0 ? (size_t)got : 0;
    return got > 0;
}

bool link_take_frame(link_state *link, zab_reader *frame)
{
    zab_reader input = {link->input.data + link->taken, link->input.size - link->taken, false};
    *frame = zab_reader_of(zab_get_bytes(&input));
    if (!input.failed) {
        link->taken = link->input.size - input.left;
    }
    return !input.failed;
}

bool link_take(link_state *link, reply *taken)
{
    if (!link_take_frame(link, &taken->body)) {
        return false;
    }
    taken->xid = (int32_t)zab_get_u32(&taken->body);
    uint64_t zxid = zab_get_u64(&taken->body);
    taken->error = (int32_t)zab_get_u32(&taken->body);
    if (taken->xid == XID_EVENT) {
        return true;
    }
    if ((uint32_t)taken->xid != ++link->answered || zxid < link->zxid) {
        errx(1, "a reply is out of order");
    }
    link->zxid = zxid;
    return true;
}

bool link_wait(link_state *link, reply *taken)
{
    bool open = link_write(link);
    while (open && !link_take(link, taken)) {
        open = link_read(link);
    }
    return open;
}

static size_t begin_frame(zab_buf *output)
{
    zab_put_u32(output, 0);
    return output->size;
}

static void end_frame(zab_buf *output, size_t start)
{
    if (output->failed) {
        errx(1, "out of memory");
    }
    zab_store_u32(output->data + start - 4, (uint32_t)(output->size - start));
}

void link_request(link_state *link, int32_t op, zab_bytes path, zab_bytes value, uint32_t flag)
{
    zab_buf *output = &link->output;
    size_t start = begin_frame(output);
    zab_put_u32(output, ++link->sent);
    zab_put_u32(output, (uint32_t)op);
    if (op == OP_SET_WATCHES) {
        zab_put_u64(output, link->zxid);
        zab_put_u32(output, 0); /* watches on data */
        zab_put_u32(output, 0); /* on existence */
        zab_put_u32(output, 1);
    }
    if (op != OP_CLOSE) {
        zab_put_bytes(output, path.data, path.size);
    }
    if (op == OP_SET_DATA) {
        zab_put_bytes(output, value.data, value.size);
        zab_put_u32(output, UINT32_MAX);
    } else if (op == OP_CREATE) {
        zab_put_bytes(output, value.data, value.size);
        zab_put_u32(output, 1);
        zab_put_u32(output, ALL_PERMISSIONS);
        zab_put_bytes(output, "world", strlen("world"));
        zab_put_bytes(output, "anyone", strlen("anyone"));
        zab_put_u32(output, flag);
    } else if (op == OP_ADD_WATCH) {
        zab_put_u32(output, flag);
    } else if (op != OP_CLOSE && op != OP_SET_WATCHES) {
        zab_put_u8(output, (uint8_t)flag);
    }
    end_frame(output, start);
}

static bool shake_hands(link_state *link)
{
    size_t start = begin_frame(&link->output);
    zab_put_u32(&link->output, 0);
    zab_put_u64(&link->output, link->zxid);
    zab_put_u32(&link->output, TIMEOUT_MS);
    zab_put_u64(&link->output, link->session);
    zab_put_bytes(&link->output, link->password, sizeof link->password);
    end_frame(&link->output, start);
    zab_reader frame;
    bool open = link_write(link);
    while (open && (link->input.size == 0 || !link_take_frame(link, &frame))) {
        open = link_read(link);
    }
    if (!open) {
        return false;
    }
    zab_get_u64(&frame);
    link->session = zab_get_u64(&frame);
    zab_bytes password = zab_get_bytes(&frame);
    if (link->session == 0 || password.size != sizeof link->password) {
        errx(1, "the session has expired");
    }
    memcpy(link->password, password.data, password.size);
    return true;
}

bool link_connect(link_state *link, const zab_env *env)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(link->port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    link->input.env = link->output.env = env;
    link->sent = link->answered = 0;
    link->socket = socket(AF_INET, SOCK_STREAM, 0);
    if (link->socket < 0) {
        err(1, "socket");
    }
    setsockopt(link->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(link->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_S},
               sizeof(struct timeval));
    if (connect(link->socket, (struct sockaddr *)&address, sizeof address) != 0 ||
        !shake_hands(link)) {
        link_close(link);
        return false;
    }
    return true;
}

void link_close(link_state *link)
{
    close(link->socket);
    zab_buf_free(&link->input);
    zab_buf_free(&link->output);
    link->taken = 0;
}
