/*
 * Runs a command under a seccomp filter of the kind that containers have: most calls are allowed
 * whatever their arguments, a few are judged by one, and those for administration fail.
 */
#include <err.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define IF(test, value, length) BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, length)
#define DENY_CALL(name) IF(BPF_JEQ, SYS_##name, 1), DENY
#define DENY_ARGUMENT(name, test, value) \
	IF(BPF_JEQ, SYS_##name, 4), LOAD(args[0]), IF(test, value, 1), DENY, ALLOW

int main(int argc, char **argv)
{
	struct sock_filter filter[] = {
		LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), DENY,
		LOAD(nr),
		DENY_CALL(mount), DENY_CALL(umount2), DENY_CALL(pivot_root), DENY_CALL(swapon),
		DENY_CALL(reboot), DENY_CALL(init_module), DENY_CALL(finit_module),
		DENY_CALL(delete_module), DENY_CALL(kexec_load), DENY_CALL(keyctl),
		DENY_CALL(setns), DENY_CALL(unshare), DENY_CALL(settimeofday),
		DENY_ARGUMENT(clone, BPF_JSET, CLONE_NEWUSER | CLONE_NEWNS),
		DENY_ARGUMENT(socket, BPF_JEQ, AF_VSOCK),
		ALLOW,
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };

	if (argc < 2)
		errx(2, "usage: contained COMMAND...");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		err(1, "seccomp");
	execvp(argv[1], argv + 1);
	err(127, "%s", argv[1]);
}
