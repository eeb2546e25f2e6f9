/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Safe functions: decoding. Part of translate.c. */

#include "safe-architecture.h"

static int peek_modrm(DisasContext *s, CPUX86State *env)
{
    int modrm = x86_ldub_code(env, s);

    s->pc--;
    return modrm;
}

/* These would load CS or SS, and with them a ring, behind the back of safe mode. */
static bool changes_segments(DisasContext *s, CPUX86State *env, int opcode)
{
    int operation;

    switch (opcode) {
    case 0x8e:  /* mov to a segment register */
    case 0xca:  /* far returns */
    case 0xcb:
    case 0xcf:  /* iret */
    case 0x107: /* sysret */
    case 0x134: /* sysenter */
    case 0x135: /* sysexit */
    case 0x1b2: /* lss */
        return true;
    case 0xff:  /* far call and far jump */
        operation = (peek_modrm(s, env) >> 3) & 7;
        return operation == 3 || operation == 5;
    default:
        return false;
    }
}

/* Returns whether the instruction has been dealt with. */
static bool disas_safe(DisasContext *s, CPUX86State *env, int opcode)
{
    int modrm;

    if ((s->flags & HF_SAFE_MASK) && changes_segments(s, env, opcode)) {
        gen_illegal_opcode(s);
        return true;
    }
    /* A prefix would show in the length. */
    if (opcode != (0x100 | SAFE_OPCODE) || !CODE64(s) || cur_insn_len(s) != SAFE_INSN_SIZE - 1) {
        return false;
    }
    modrm = peek_modrm(s, env);
    if (modrm != SAFE_MODRM_RETS && (modrm & ~7) != SAFE_MODRM_JMPS) {
        return false;
    }
    s->pc++;

    gen_update_cc_op(s);
    gen_update_eip_cur(s);
    if (modrm == SAFE_MODRM_RETS) {
        gen_helper_rets(cpu_env);
    } else {
        gen_helper_jmps(cpu_env, cpu_regs[modrm & 7]);
    }
    set_cc_op(s, CC_OP_EFLAGS);
    /* Both change TF, and the new value decides: a debugger steps over the whole call. */
    gen_eob_worker(s, false, true);
    return true;
}
