//! The passes. Each opens with what it does, and with why that keeps the program's behaviour.

pub(crate) mod blocks;
pub(crate) mod borrow;
pub(crate) mod budget;
pub(crate) mod encode;
pub(crate) mod flags;
pub(crate) mod fold;
pub(crate) mod guards;
pub(crate) mod hoist;
pub(crate) mod lower;
pub(crate) mod rebase;
pub(crate) mod recheck;
pub(crate) mod reloads;
pub(crate) mod sink;
pub(crate) mod unroll;
