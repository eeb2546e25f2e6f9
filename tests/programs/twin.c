/*
 * Adds STEP after every other getppid, and exits with the sum. It is built without a C library and
 * with a fixed build id, so a stored profile fits every build, and two steps make two files that
 * differ in one byte.
 */
#define TEXT(value) #value
#define STRING(value) TEXT(value)

asm(".text\n"
    ".globl _start\n"
    "_start:	mov $20000, %ebx\n"
    "		xor %ebp, %ebp\n"
    "1:		mov $110, %eax\n"
    "		syscall\n"
    "		call add_if_odd\n"
    "		dec %ebx\n"
    "		jnz 1b\n"
    "		movzbl %bpl, %edi\n"
    "		mov $60, %eax\n"
    "		syscall\n"
    "add_if_odd: test $1, %bl\n"
    "		jz 2f\n"
    "		add $" STRING(STEP) ", %ebp\n"
    "2:		ret\n");
