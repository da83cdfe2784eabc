#include "common/unit/unit.h"
#include "core/endpoint/testing/pair.h"

#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int connect_to(const struct address *address)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CU_ASSERT(connect(client, (const struct sockaddr *)address->bytes, address->size) == 0);
    return client;
}

static bool is_hung_up(int client, int patience_ms)
{
    return poll(&(struct pollfd){client, POLLIN}, 1, patience_ms) == 1;
}

/* The provider accepts the stranger, and never hears from it. */
static void close_under_a_stranger(bool descriptors_left)
{
    struct pair pair;
    struct rx_port rx;
    struct cause cause;
    pair_open(&pair, "rdma", 1);
    CU_ASSERT(rx_port_open(&rx, pair.near, 0, (struct rx_supply){0}, &cause) == 0);
    int stranger = connect_to(&rx.port.address);
    for (int step = 0; step < 100; step++)
        pair_step(&pair);

    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    int taken[256], count = 0;
    if (!descriptors_left) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT_OF(taken), usual.rlim_max});
        while ((taken[count] = dup(stranger)) >= 0)
            count++;
        struct rx_port another;
        CU_ASSERT(rx_port_open(&another, pair.near, 0, (struct rx_supply){0}, &cause) != 0);
        CU_ASSERT_PTR_NOT_NULL(strstr(cause.text, "ulimit -n"));
    }
    rx_port_close(&rx);
    CU_ASSERT(is_hung_up(stranger, 5000));
    while (count > 0)
        close(taken[--count]);
    setrlimit(RLIMIT_NOFILE, &usual);
    close(stranger);
    pair_close(&pair);
}

static void a_silent_stranger_goes_with_the_port(void)
{
    close_under_a_stranger(true);
}

static void so_it_does_with_no_descriptor_left(void)
{
    close_under_a_stranger(false);
}

static void the_applications_socket_at_that_address_is_left_alone(void)
{
    struct pair pair;
    pair_open(&pair, "rdma", 1);
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct port port = {.nic = pair.near->domain.nics, .address.size = sizeof any};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CU_ASSERT(bind(listener, (struct sockaddr *)&any, sizeof any) == 0 && !listen(listener, 2));
    getsockname(listener, (struct sockaddr *)port.address.bytes, &(socklen_t){sizeof any});

    int earlier = connect_to(&port.address), theirs = accept(listener, NULL, NULL);
    CU_ASSERT(tcp_note_sockets(&port));
    int later = connect_to(&port.address), ours = accept(listener, NULL, NULL);
    tcp_hang_up(&port);
    CU_ASSERT(is_hung_up(later, 5000) && !is_hung_up(earlier, 0));
    tcp_forget_sockets(&port);
    int all[] = {listener, earlier, theirs, later, ours};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        close(all[i]);
    pair_close(&pair);
}

UNIT_TESTS(UNIT(a_silent_stranger_goes_with_the_port), UNIT(so_it_does_with_no_descriptor_left),
           UNIT(the_applications_socket_at_that_address_is_left_alone));
