/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A safe library: position independent, and with nothing outside it but the module's runtime. */

PHDRS {
	code PT_LOAD FLAGS(5);
	constants PT_LOAD FLAGS(4);
	data PT_LOAD FLAGS(6);
	description PT_LOAD FLAGS(4);
}

SECTIONS {
	.text 0 : { HIDDEN(safe_text = .); *(.text .text.*) } :code =0x90909090
	HIDDEN(safe_runtime = safe_text - 4096);

	.rodata ALIGN(4096) : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.plt) } :constants
	. = ALIGN(4096);
	.data : { *(.data .data.*) } :data
	.bss : { *(.bss .bss.* COMMON) } :data

	/* For the loader, and no part of the image. */
	.safe.header ALIGN(4096) : { KEEP(*(.safe.header)) } :description
	.safe.entries : { KEEP(*(.safe.entries)) }
	.rela.dyn : { *(.rela.*) }
	.dynamic : { *(.dynamic) }
	.dynsym : { *(.dynsym) }
	.dynstr : { *(.dynstr) }
	.gnu.hash : { *(.gnu.hash) }
	.hash : { *(.hash) }

	/* Nothing would run these. They stay, so that the loader can say so. */
	.init_array : { KEEP(*(.init_array* .fini_array* .ctors* .dtors*)) }

	/DISCARD/ : { *(.eh_frame .note.* .comment .interp) }
}
