# Switches between Rust and foreign code. It is entered and left by jumps, so that the CPU's
# return predictor keeps what foreign code left in it.
#
# In: %rcx is where to go on afterwards, and %rsi is one of the three ways in below.

.macro stamp field
    lfence
    rdtsc
    mov dword ptr [rip + {switch} + \field], eax
    lfence
.endm

.macro fpu operation, area
    mov eax, {components}
    xor edx, edx
    \operation [\area]
.endm

# In the order of struct up_regs.
.macro each_register operation
    .set .Lhome, 0
    .irp register, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi
        \operation \register, .Lhome
        .set .Lhome, .Lhome + 8
    .endr
.endm

.macro load register, home
    mov \register, [rip + {switch} + {regs} + \home]
.endm

.macro store register, home
    mov [rip + {switch} + {regs} + \home], \register
.endm

.macro label name
    .globl underpass_\name
    .hidden underpass_\name
underpass_\name:
.endm

.text
.p2align 6
label switch
    push rcx
    push rbx
    push rbp
    rdfsbase rax
    push rax
    mov [rip + {switch} + {host_sp}], rsp
    mov rdi, [rip + {switch} + {fpu}]
    fpu xrstor64, rdi
    jmp rsi

# A trace gets the %fs base as an argument only, as it does in the kernel.
.balign {lane_size}
label call_image
.rept {lanes}
    stamp {started}
    lea rdi, [rip + {switch} + {regs}]
    mov rsi, [rip + {switch} + {fs_base}]
    call [rip + {switch} + {image}]
    mov [rip + {switch} + {outcome}], rax
    mov [rip + {switch} + {outcome} + 8], rdx
    jmp underpass_leave
    .balign {lane_size}
.endr

# The signal handler loads the registers, since only its return sets TF and jumps at once.
label step_original
    mov rax, [rip + {switch} + {fs_base}]
    wrfsbase rax
    int3
label step_requested

.balign {lane_size}
label run_original
.rept {lanes}
    mov rax, [rip + {switch} + {fs_base}]
    wrfsbase rax
    stamp {started}
    push qword ptr [rip + {switch} + {flags}]
    popfq
    each_register load
    mov rsp, [rip + {switch} + {sp}]
    lfence
    jmp [rip + {switch} + {ip}]
    .balign {lane_size}
.endr

label original_done
    lfence
    each_register store
    mov [rip + {switch} + {sp}], rsp
    mov rsp, [rip + {switch} + {host_sp}]
    pushfq
    pop qword ptr [rip + {switch} + {flags}]

label leave
    stamp {stopped}
    cld
    mov rdi, [rip + {switch} + {fpu}]
    fpu xsave64, rdi
    fpu xrstor64, rip+{initial_fpu}
    pop rax
    wrfsbase rax
    pop rbp
    pop rbx
    pop rcx
    jmp rcx

.purgem stamp
.purgem fpu
.purgem each_register
.purgem load
.purgem store
.purgem label
