/* A 32-bit program. It needs no 32-bit libc: build it with -m32 -nostdlib -static. */
asm(".globl _start\n"
    "_start: mov $4, %eax; mov $1, %ebx; mov $text, %ecx; mov $6, %edx; int $0x80\n"
    "mov $1, %eax; mov $0, %ebx; int $0x80\n"
    "text: .ascii \"hello\\n\"");
