/* SPDX-License-Identifier: GPL-2.0 */
/* What btf.sh made. To the kernel, an empty section is the same as none. */
	.section .BTF, "a"
	.incbin BTF_FILE
