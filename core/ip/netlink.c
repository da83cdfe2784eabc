#include "core/ip/netlink.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ANSWER_BYTES = 32768 /* the most that the kernel sends at once */
};

struct netlink_request {
    struct nlmsghdr header;
    union {
        struct ifinfomsg link;
        struct rtmsg route;
    };
    char attributes[64];
};

typedef void answer_reader(const struct nlmsghdr *answer, void *context);

/* 1 if more is to come, else 0 or the kernel's error. */
static int read_answers(struct nlmsghdr *answer, ssize_t size, answer_reader *reader, void *context)
{
    for (; NLMSG_OK(answer, size); answer = NLMSG_NEXT(answer, size)) {
        if (answer->nlmsg_type == NLMSG_ERROR)
            return ((struct nlmsgerr *)NLMSG_DATA(answer))->error;
        if (answer->nlmsg_type == NLMSG_DONE)
            return 0;
        reader(answer, context);
        if (!(answer->nlmsg_flags & NLM_F_MULTI))
            return 0;
    }
    return 1;
}

/* -ENOTSUP if the question could not be put. */
static int ask(const struct netlink_request *request, answer_reader *reader, void *context)
{
    int descriptor = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (descriptor < 0)
        return -ENOTSUP;
    void *answers = malloc(ANSWER_BYTES);
    int state =
        answers && send(descriptor, request, request->header.nlmsg_len, 0) > 0 ? 1 : -ENOTSUP;
    while (state > 0) {
        ssize_t size = TEMP_FAILURE_RETRY(recv(descriptor, answers, ANSWER_BYTES, 0));
        state = size > 0 ? read_answers(answers, size, reader, context) : -ENOTSUP;
    }
    free(answers);
    close(descriptor);
    return state;
}

/* NULL if there is none of that type with at least `least` bytes. */
static struct rtattr *find_attribute(struct rtattr *at, size_t room, unsigned type, size_t least)
{
    for (int left = (int)room; RTA_OK(at, left); at = RTA_NEXT(at, left))
        if ((at->rta_type & NLA_TYPE_MASK) == type && RTA_PAYLOAD(at) >= least)
            return at;
    return NULL;
}

static int number_in(struct rtattr *attributes, size_t room, unsigned type)
{
    struct rtattr *found = find_attribute(attributes, room, type, sizeof(int));
    return found ? *(int *)RTA_DATA(found) : 0;
}

struct kernel_links {
    struct kernel_link *items;
    unsigned count;
};

static void read_link(const struct nlmsghdr *answer, void *context)
{
    struct kernel_links *links = context;
    struct kernel_link *grown = reallocarray(links->items, links->count + 1, sizeof *grown);
    if (!grown)
        return;
    links->items = grown;
    struct kernel_link *link = &links->items[links->count++];
    struct ifinfomsg *about = NLMSG_DATA(answer);
    *link = (struct kernel_link){about->ifi_index,
                                 number_in(IFLA_RTA(about), IFLA_PAYLOAD(answer), IFLA_MASTER)};
    struct rtattr *more = find_attribute(IFLA_RTA(about), IFLA_PAYLOAD(answer), IFLA_LINKINFO, 0);
    struct rtattr *kind =
        more ? find_attribute(RTA_DATA(more), RTA_PAYLOAD(more), IFLA_INFO_KIND, 0) : NULL;
    if (kind)
        snprintf(link->kind, sizeof link->kind, "%.*s", (int)RTA_PAYLOAD(kind),
                 (char *)RTA_DATA(kind));
}

unsigned netlink_list_links(struct kernel_link **links)
{
    struct netlink_request request = {
        .header = {NLMSG_LENGTH(sizeof request.link), RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP}};
    struct kernel_links found = {0};
    ask(&request, read_link, &found);
    *links = found.items;
    return found.count;
}

static void add_attribute(struct netlink_request *request, unsigned type, const void *data,
                          size_t size)
{
    struct rtattr attribute = {RTA_LENGTH(size), type};
    char *end = (char *)request + request->header.nlmsg_len;
    memcpy(end, &attribute, sizeof attribute);
    memcpy(end + sizeof attribute, data, size);
    request->header.nlmsg_len += RTA_SPACE(size);
}

/* Returns the address's length in bits. */
static unsigned char add_address(struct netlink_request *request, unsigned type,
                                 const union ip_address *address)
{
    bool v4 = address->any.sa_family == AF_INET;
    size_t size = v4 ? sizeof address->v4.sin_addr : sizeof address->v6.sin6_addr;
    add_attribute(request, type, v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr,
                  size);
    return 8 * size;
}

static void read_route(const struct nlmsghdr *answer, void *context)
{
    struct kernel_route *route = context;
    struct rtmsg *about = NLMSG_DATA(answer);
    route->kind = about->rtm_type == RTN_UNICAST ? ROUTE_OUT
                  : about->rtm_type == RTN_LOCAL ? ROUTE_LOCAL
                                                 : ROUTE_NONE;
    route->link = number_in(RTM_RTA(about), RTM_PAYLOAD(answer), RTA_OIF);

    bool v4 = about->rtm_family == AF_INET;
    size_t size = v4 ? sizeof route->source.v4.sin_addr : sizeof route->source.v6.sin6_addr;
    struct rtattr *source = find_attribute(RTM_RTA(about), RTM_PAYLOAD(answer), RTA_PREFSRC, size);
    route->source.any.sa_family = about->rtm_family;
    if (source)
        memcpy(v4 ? (void *)&route->source.v4.sin_addr : &route->source.v6.sin6_addr,
               RTA_DATA(source), size);
}

struct kernel_route netlink_find_route(const union ip_address *to, const union ip_address *from)
{
    struct netlink_request request = {
        .header = {NLMSG_LENGTH(sizeof request.route), RTM_GETROUTE, NLM_F_REQUEST},
        .route.rtm_family = to->any.sa_family,
    };
    request.route.rtm_dst_len = add_address(&request, RTA_DST, to);
    if (from)
        request.route.rtm_src_len = add_address(&request, RTA_SRC, from);
    if (to->any.sa_family == AF_INET6 && to->v6.sin6_scope_id)
        add_attribute(&request, RTA_OIF, &to->v6.sin6_scope_id, sizeof to->v6.sin6_scope_id);
    struct kernel_route route = {.kind = ROUTE_NONE};
    if (ask(&request, read_route, &route) == -ENOTSUP)
        route.kind = ROUTE_UNKNOWN;
    return route;
}
