//! The general registers by number.

use crate::sys::up_regs;

impl up_regs {
    /// In the order that instructions number them: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8…
    pub fn general_mut(&mut self) -> [&mut u64; 16] {
        [
            &mut self.ax,
            &mut self.cx,
            &mut self.dx,
            &mut self.bx,
            &mut self.sp,
            &mut self.bp,
            &mut self.si,
            &mut self.di,
            &mut self.r8,
            &mut self.r9,
            &mut self.r10,
            &mut self.r11,
            &mut self.r12,
            &mut self.r13,
            &mut self.r14,
            &mut self.r15,
        ]
    }

    pub fn general(mut self) -> [u64; 16] {
        self.general_mut().map(|register| *register)
    }
}
