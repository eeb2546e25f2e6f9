//! What the passes work out about the IR. Nothing here changes it.

pub(crate) mod bases;
pub(crate) mod bounds;
pub(crate) mod constants;
pub(crate) mod flow;
pub(crate) mod liveness;
pub(crate) mod loops;
pub(crate) mod saves;
pub(crate) mod uses;
pub(crate) mod values;
