/* Packs and unpacks a worker's first message. */
#include "shared/ipc/launch.h"

const char *launch_role_name(launch_role role) {
    static const char *const names[] = {"io", "task", "trial", "check", "tls"};
    return names[role];
}

void launch_set_inherited(const launch *l, bool inherited) {
    for (size_t i = 0; i < l->modules.count; i++) fd_set_inherited(l->modules.fd[i], inherited);
    for (size_t i = 0; i < l->bells.count; i++) fd_set_inherited(l->bells.fd[i], inherited);
    fd_set_inherited(l->segment, inherited);
    fd_set_inherited(l->commons, inherited);
    fd_set_inherited(l->master_bell, inherited);
    fd_set_inherited(l->inbox, inherited);
    fd_set_inherited(l->log, inherited);
}

int launch_pack(const launch *l, ferry_out *out) {
    ferry_put_uint(out, l->role);
    ferry_put_uint(out, l->generation);
    ferry_put_uint(out, l->seat);
    ferry_put_bool(out, l->in_service);
    fd_list_pack(l->modules, out);
    fd_list_pack(l->bells, out);
    ferry_put_int(out, l->segment);
    ferry_put_int(out, l->commons);
    ferry_put_int(out, l->master_bell);
    ferry_put_uint(out, l->id);
    ferry_put_int(out, l->inbox);
    ferry_put_int(out, l->log);
    return config_pack(l->config, out);
}

int launch_unpack(launch *l, ferry_in *in, problem *p) {
    l->role = (launch_role)ferry_get_u32(in);
    l->generation = ferry_get_u32(in);
    l->seat = ferry_get_u32(in);
    l->in_service = ferry_get_bool(in);
    l->modules = fd_list_unpack(in);
    l->bells = fd_list_unpack(in);
    l->segment = ferry_get_i32(in);
    l->commons = ferry_get_i32(in);
    l->master_bell = ferry_get_i32(in);
    l->id = ferry_get_u32(in);
    l->inbox = ferry_get_i32(in);
    l->log = ferry_get_i32(in);
    l->config = config_unpack(in, p);
    return !l->config || ferry_end(in) ? problem_set(p, "the master's message is damaged") : 0;
}
